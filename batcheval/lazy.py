"""Libraries that are imported at their first use, since a short command needs none of them."""

from typing import TYPE_CHECKING, Any

__all__ = ["duckdb", "np", "pa", "special"]


class _Later:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = getattr(__import__(self._module, fromlist=[name]), name)
        return value


if TYPE_CHECKING:
    import duckdb
    import numpy as np
    import pyarrow as pa
    from scipy import special
else:
    duckdb, np, pa = _Later("duckdb"), _Later("numpy"), _Later("pyarrow")
    special = _Later("scipy.special")
