"""The join: with keys numbered from 0, one side fills an array and the other indexes it."""

from batcheval.arrays.tally import Array, look_up
from batcheval.lazy import np


class Lookup:
    """A number below `absent` for some of the keys below `size`. Threads may fill it together."""

    def __init__(self, size: int, absent: int) -> None:
        self.absent = absent
        self.values: Array = np.full(size, absent, np.min_scalar_type(absent + 1))

    def put(self, keys: Array, values: Array, keep: str | None = None) -> None:
        """Of several values for a key, keeps the lowest (`first`), the highest (`last`) or any."""
        self.values[keys] = values = values.astype(self.values.dtype, copy=False)
        if keep:
            (np.minimum if keep == "first" else np.maximum).at(self.values, keys, values)

    def get(self, keys: Array) -> Array:
        return look_up(self.values, keys)

    def filled(self) -> int:
        return int(np.count_nonzero(self.values < self.absent))
