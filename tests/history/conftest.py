import pytest

import batcheval as be


@pytest.fixture
def history():
    return be.History("history.duckdb")
