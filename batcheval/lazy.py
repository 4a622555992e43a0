"""Libraries that are imported at their first use, since a short command needs none of them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["duckdb", "np", "pa"]


class _Later:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = getattr(import_module(self._module), name)
        return value


if TYPE_CHECKING:
    import duckdb
    import numpy as np
    import pyarrow as pa
else:
    duckdb, np, pa = _Later("duckdb"), _Later("numpy"), _Later("pyarrow")
