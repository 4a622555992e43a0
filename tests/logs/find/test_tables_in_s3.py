import pytest

import batcheval as be
from tests.logs.find.test_s3 import s3  # noqa: F401
from tests.support import cells, refused


@pytest.mark.parametrize("marker", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_a_prefix_inside_a_table_is_refused(s3, marker):  # noqa: F811
    table = marker.partition("/")[0].strip("_")
    s3.put(f"{table}_table/data/day=1/part.csv", "y_true,y_pred\n1,1\n")
    assert cells(f"s3://logs/{table}_table/data/day=1") == {("1", "1"): 1}
    s3.put(f"{table}_table/{marker}", "{}")
    with refused("superseded"):
        be.evaluate(f"s3://logs/{table}_table/data/day=1")
