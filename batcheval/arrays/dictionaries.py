"""Arrow arrays as codes into their own few values, which spares building a string for each row."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import polars as pl

from batcheval.arrays.codes import Coded
from batcheval.arrays.tally import WIDEST_KEY, Array, Codes, key_type, look_up, rank_keys
from batcheval.lazy import np, pa

_WIDEST_RANGE = 1 << 15
_SAMPLE = 1024


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())


# These two do without pa.array and to_numpy, which are slower and import pandas.
def from_numpy(numbers: Array) -> pa.Array:
    kind = pa.from_numpy_dtype(numbers.dtype)
    return pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(numbers)])


def _to_numpy(array: pa.Array) -> Array:
    return np.from_dlpack(array)


def _bits(array: pa.Array, buffer: int) -> Array:
    bits, start = np.frombuffer(array.buffers()[buffer], np.uint8), array.offset % 8
    return np.unpackbits(bits[array.offset // 8 :], count=start + len(array), bitorder="little")[
        start:
    ]


def encode(array: pa.Array) -> Coded | None:
    """None where values hardly repeat, or are lists."""
    kind = array.type
    if isinstance(array, pa.DictionaryArray):
        return _of_dictionary(array)
    if pa.types.is_nested(kind) or pa.types.is_null(kind) or not len(array):
        return None
    if pa.types.is_boolean(kind) and not array.null_count:
        false_and_true = pa.Array.from_buffers(kind, 2, [None, pa.py_buffer(b"\x02")])
        return Coded(Codes(_bits(array, 1), 2), false_and_true)
    if pa.types.is_integer(kind) and not array.null_count:
        numbers = _to_numpy(array)
        low = numbers.min()
        if (size := int(numbers.max()) - int(low) + 1) <= _WIDEST_RANGE:
            values = np.arange(size).astype(numbers.dtype) + low
            return Coded(Codes(numbers, size, int(low)), from_numpy(values))
    is_measured = pa.types.is_floating(kind) or pa.types.is_timestamp(kind)
    if is_measured and len(array[:_SAMPLE].unique()) > 0.9 * _SAMPLE:
        return None
    return _of_dictionary(array.dictionary_encode())


def _of_dictionary(array: pa.DictionaryArray) -> Coded:
    values, indices = array.dictionary, array.indices
    if array.null_count:
        numbers = pa.Array.from_buffers(
            indices.type, len(array), [None, indices.buffers()[1]], 0, indices.offset
        )
        codes = np.add(_to_numpy(numbers), 1, dtype=np.int32, casting="unsafe")
        codes *= _bits(indices, 0)
        return Coded(
            Codes(codes, len(values) + 1), pa.concat_arrays([pa.nulls(1, values.type), values])
        )
    return Coded(Codes(_to_numpy(indices), len(values)), values)


def distinct_lists(array: pa.Array) -> tuple[pa.Array, Array]:
    """The distinct lists, where they are short enough to tell, and the place of each row's."""
    members = None if array.null_count else encode(array.flatten())
    if members is None:
        return array, np.arange(len(array), dtype=np.int32)
    starts, base = _to_numpy(array.offsets), members.codes.size + 1
    lengths = np.diff(starts)
    if (space := base ** int(lengths.max())) >= WIDEST_KEY:
        return array, np.arange(len(array), dtype=np.int32)
    digits = look_up(np.arange(1, base, dtype=key_type(space)), members.codes.from_zero())
    keys, firsts = np.zeros(len(array), digits.dtype), (starts[:-1] - starts[0]).astype(np.intp)
    for place in range(lengths.max()):
        keys *= base
        keys += look_up(digits, firsts + place) * (lengths > place)
    keys, places = rank_keys(keys, space)
    examples = np.empty(len(keys), np.intp)
    examples[places] = np.arange(len(array))
    return array.take(from_numpy(examples)), places.astype(np.int32)


def unify(dictionaries: Sequence[pa.Array]) -> tuple[pl.Series, list[Array]]:
    """The distinct values of them all, and the place among those of each one's values."""
    every = pa.concat_arrays(dictionaries).dictionary_encode(null_encoding="encode")
    values = pl.Series(every.dictionary)
    indices, edges = _to_numpy(every.indices), accumulate(map(len, dictionaries), initial=0)
    places = [indices[start:end] for start, end in pairwise(edges)]
    return values.cast(pl.Categorical) if values.dtype == pl.String else values, places


def as_series(arrays: Sequence[pa.Array]) -> pl.Series:
    """Text as a Categorical, by way of its dictionaries."""
    coded = [_of_dictionary(array.dictionary_encode()) for array in arrays]
    values, places = unify([item.values for item in coded])
    if len(values) == 1:
        return values.new_from_index(0, sum(map(len, arrays)))
    is_plain = values.dtype != pl.Categorical or values.has_nulls()
    table = np.arange(len(values), dtype=np.uint32) if is_plain else values.to_physical().to_numpy()
    numbers, start = np.empty(sum(map(len, arrays)), np.uint32), 0
    for array, item, own in zip(arrays, coded, places, strict=True):
        look_up(table[own], item.codes.from_zero(), numbers[start : start + len(array)])
        start += len(array)
    return values.gather(numbers) if is_plain else pl.Series(numbers).cat.to(values.dtype)
