"""Sums over subsets of an array's rows: every subset, or random ones.

A two-sample test needs only each side's count, sum and sum of squares, so nothing is shuffled.
A random subset is a string of bits, and its sum is looked up eight rows at a time.
"""

import math

import numba
import numpy as np

_DIGITS = 8  # binary digits to which a bit's chance of being set is rounded


def count_subsets(rows: int, size: int | None) -> int:
    """How many subsets have `size` rows, or any number of rows where `size` is None."""
    return 2**rows if size is None else math.comb(rows, size)


def all_sums(rows: np.ndarray, size: int | None) -> np.ndarray:
    """The sum of every subset of `size` rows, or of every subset where `size` is None."""
    sums = np.zeros((1, rows.shape[1]))
    if size is None:
        for row in rows:
            sums = np.concatenate([sums, sums + row])
        return sums
    # Subsets are ordered by their last row, so those that end before row i come first.
    for held in range(size):
        sums = np.concatenate([sums[: math.comb(i, held)] + row for i, row in enumerate(rows)])
    return sums


def random_sums(
    rows: np.ndarray, size: int | None, rng: np.random.Generator, count: int
) -> np.ndarray:
    """The sums of `count` subsets of (n, 3) `rows`, drawn uniformly from those of `all_sums`."""
    n = len(rows)
    masks = _random_bits(0.5 if size is None else size / n, (count, -(-n // 64)), rng)
    masks[:, -1] >>= np.uint64(-n % 64)
    if size is not None:
        _resize(masks, np.bitwise_count(masks).sum(axis=1, dtype=np.int64) - size, n, rng)
    return _masked_sums(masks, np.pad(rows, ((0, -n % 64), (0, 0))))


def _random_bits(chance: float, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Words whose bits are set independently, each with about this `chance`, at most a half."""
    # OR with fair bits turns a chance p into (1 + p) / 2 and AND into p / 2, which spells out
    # the chance's binary digits from the last to the first.
    digits = f"{round(chance * 2**_DIGITS):0{_DIGITS}b}".rstrip("0")
    words = rng.bit_generator.random_raw(shape) if digits else np.zeros(shape, np.uint64)
    for digit in reversed(digits[:-1]):
        merge = np.bitwise_or if digit == "1" else np.bitwise_and
        merge(words, rng.bit_generator.random_raw(shape), out=words)
    return words


@numba.njit(nogil=True)
def _resize(masks: np.ndarray, surplus: np.ndarray, n: int, rng: np.random.Generator) -> None:
    """Clear or set random bits until no mask has a surplus.

    No step favours one row over another, so every subset of the right size is equally likely.
    """
    for subset in range(len(masks)):
        unwanted = np.uint64(surplus[subset] > 0)
        left = abs(surplus[subset])
        while left:
            row = int(rng.random() * n)
            word, bit = row >> 6, np.uint64(row & 63)
            flip = ((masks[subset, word] >> bit) & np.uint64(1)) == unwanted
            masks[subset, word] ^= np.uint64(flip) << bit
            left -= flip


@numba.njit(nogil=True)
def _masked_sums(masks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each mask, the sum of the rows whose bits are set."""
    sums = np.zeros((len(masks), 3))
    table = np.zeros((8, 256, 3))
    # One word of all the masks at a time, so that its table stays in the processor's cache.
    for word in range(masks.shape[1]):
        for byte in range(8):
            for bit in range(8):
                row = 64 * word + 8 * byte + bit
                for lower in range(1 << bit):
                    for k in range(3):
                        table[byte, lower + (1 << bit), k] = table[byte, lower, k] + rows[row, k]
        for subset in range(len(masks)):
            mask = masks[subset, word]
            first, second, third = sums[subset, 0], sums[subset, 1], sums[subset, 2]
            for byte in range(8):
                entry = (mask >> np.uint64(8 * byte)) & np.uint64(255)
                first += table[byte, entry, 0]
                second += table[byte, entry, 1]
                third += table[byte, entry, 2]
            sums[subset, 0], sums[subset, 1], sums[subset, 2] = first, second, third
    return sums
