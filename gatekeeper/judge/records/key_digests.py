"""The XXH3 digests of a column of keys.

polars has a hash of its own, but it may change between releases, and these digests are stored. The library takes one
key for each call, which costs many times the hash. So many keys of one usual length are hashed together here, by
the algorithm's specification for seed 0.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

_Words = NDArray[Any]
"""Unsigned, of 64 bits. numpy's annotations take arithmetic with a plain number to make them signed."""
_Bytes = NDArray[np.uint8]
"""A row for each key."""
FEWEST_IN_BULK = 2000
"""For fewer keys of a length, the calls to numpy cost more than those to the library."""
_SIZES_IN_BULK = range(4, 65)
_KEYS_AT_ONCE = 8192
"""So that the arithmetic stays in the processor's cache."""
_FOUR_DIGITS = np.frombuffer(b"".join(b"%04d" % number for number in range(10_000)), np.uint32)
_SECRET: list[int] = np.frombuffer(
    bytes.fromhex(
        "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671f"
        "cb79e64eccc0e578825ad07dccff7221b8084674f743248ee03590e6813a264c"
    ),
    "<u8",
).tolist()
_PRIME_1, _PRIME_MX1, _PRIME_MX2 = 0x9E3779B185EBCA87, 0x165667919E3779F9, 0x9FB21C651E98DF25
_LOW_HALF = 0xFFFFFFFF


def key_digests(keys: pl.Series) -> NDArray[np.int64]:
    """Of each text's UTF-8, or each whole number's decimal digits. None may be null."""
    if len(keys) < FEWEST_IN_BULK:
        return _one_by_one(keys).view(np.int64)
    digests, left = np.empty(len(keys), np.uint64), np.ones(len(keys), np.bool_)
    for rows, spelt in _texts_by_size(keys) if keys.dtype == pl.String else _numbers_by_size(keys.to_numpy()):
        parts = np.array_split(spelt, -(-len(spelt) // _KEYS_AT_ONCE))
        digests[rows], left[rows] = np.concatenate([*map(_xxh3, parts)]), False
    if len(others := np.flatnonzero(left)):
        digests[others] = _one_by_one(keys.gather(others))
    return digests.view(np.int64)


def _one_by_one(keys: pl.Series) -> _Words:
    spelt = keys.cast(pl.String).cast(pl.Binary).to_list()
    return np.fromiter(map(xxh3_64_intdigest, spelt), np.uint64, len(keys))


def _texts_by_size(keys: pl.Series) -> Iterator[tuple[NDArray[np.bool_], _Bytes]]:
    """The rows of each size that is worth it, and their bytes."""
    texts = keys.cast(pl.Binary)
    sizes = texts.bin.size().to_numpy()
    for size in range(max(int(sizes.min()), _SIZES_IN_BULK.start), min(int(sizes.max()) + 1, _SIZES_IN_BULK.stop)):
        rows = sizes == size
        if (count := np.count_nonzero(rows)) >= FEWEST_IN_BULK:
            own = texts if count == len(texts) else texts.filter(rows)
            yield rows, own.bin.reinterpret(dtype=pl.Array(pl.UInt8, size)).to_numpy()


def _numbers_by_size(numbers: NDArray[np.int64]) -> Iterator[tuple[NDArray[np.bool_], _Bytes]]:
    """The same for numbers, other than negative ones. Spelling them here costs a fraction of a cast to text."""
    left = len(numbers)
    for size in range(len(str(numbers.max())), _SIZES_IN_BULK.start - 1, -1):
        rows = (10 ** (size - 1) <= numbers) & (numbers < 10**size)
        if (count := np.count_nonzero(rows)) >= FEWEST_IN_BULK:
            yield rows, _digits(numbers[rows], size)
        if (left := left - int(count)) < FEWEST_IN_BULK:
            return


def _digits(numbers: NDArray[np.int64], size: int) -> _Bytes:
    fours = np.empty((len(numbers), -(-size // 4)), np.uint32)
    for place in reversed(range(fours.shape[1])):
        higher = numbers // 10_000
        fours[:, place], numbers = _FOUR_DIGITS.take(numbers - higher * 10_000), higher
    return fours.view(np.uint8)[:, -size:]


def _xxh3(keys: _Bytes) -> _Words:
    size = keys.shape[1]
    if size <= 8:
        return _remixed((_words(keys, 0, 4) << 32 | _words(keys, size - 4, 4)) ^ (_SECRET[1] ^ _SECRET[2]), size)
    if size <= 16:
        first, last = _words(keys, 0) ^ (_SECRET[3] ^ _SECRET[4]), _words(keys, size - 8) ^ (_SECRET[5] ^ _SECRET[6])
        return _avalanche(first.byteswap() + last + _folded_product(first, last) + size)
    total = np.full(len(keys), size * _PRIME_1 % 2**64, np.uint64)
    for stripe, place in enumerate((0, size - 16) if size <= 32 else (0, size - 16, 16, size - 32)):
        first, last = _words(keys, place) ^ _SECRET[2 * stripe], _words(keys, place + 8) ^ _SECRET[2 * stripe + 1]
        total += _folded_product(first, last)
    return _avalanche(total)


def _words(keys: _Bytes, place: int, width: int = 8) -> _Words:
    return keys[:, place : place + width].view(f"<u{width}")[:, 0].astype(np.uint64)


def _folded_product(one: _Words, other: _Words) -> _Words:
    """The two halves of the product's 128 bits, combined by exclusive or."""
    low, high, other_low, other_high = one & _LOW_HALF, one >> 32, other & _LOW_HALF, other >> 32
    middle = high * other_low + (low * other_low >> 32)
    carried = low * other_high + (middle & _LOW_HALF)
    product: _Words = one * other
    product ^= high * other_high + (middle >> 32) + (carried >> 32)
    return product


def _remixed(mixed: _Words, size: int) -> _Words:
    mixed ^= (mixed << 49 | mixed >> 15) ^ (mixed << 24 | mixed >> 40)
    mixed *= _PRIME_MX2
    mixed ^= (mixed >> 35) + size
    mixed *= _PRIME_MX2
    mixed ^= mixed >> 28
    return mixed


def _avalanche(mixed: _Words) -> _Words:
    mixed ^= mixed >> 37
    mixed *= _PRIME_MX1
    mixed ^= mixed >> 32
    return mixed
