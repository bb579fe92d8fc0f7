"""Arithmetic on whole columns of natural numbers that may be too large for a machine word."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Words: TypeAlias = NDArray[np.uint64]
"""One number below 2³² for each row."""
Limbs: TypeAlias = NDArray[np.uint64]
"""Each row's digits in base 2³². `limbs[0]` holds the lowest digit of every row."""

BITS = np.uint64(32)
MASK = np.uint64(2**32 - 1)


def of(numbers: Sequence[int], count: int) -> Limbs:
    digits = [[(number >> 32 * at) % 2**32 for number in numbers] for at in range(count)]
    return np.array(digits, np.uint64)


def resized(numbers: Limbs, count: int) -> Limbs:
    """A copy with that many limbs."""
    result = np.zeros((count, numbers.shape[1]), np.uint64)
    result[: len(numbers)] = numbers[:count]
    return result


def bit_length(numbers: Limbs) -> NDArray[np.int64]:
    lengths = np.zeros(numbers.shape[1], np.int64)
    for at, limb in enumerate(numbers):
        lengths = np.where(limb > 0, 32 * at + np.frexp(limb)[1], lengths)
    return lengths


def greater(left: Limbs, right: Limbs) -> NDArray[np.bool_]:
    result = np.zeros(left.shape[1], np.bool_)
    for one, other in zip(left, right, strict=True):
        result = (one > other) | ((one == other) & result)
    return result


def add(left: Limbs, right: Limbs) -> Limbs:
    """What does not fit the limbs is dropped."""
    return _carried(left + right)


def subtract(left: Limbs, right: Limbs) -> Limbs:
    """A result below zero wraps around."""
    total = left + (right ^ MASK)
    total[0] += np.uint64(1)
    return _carried(total)


def multiply_add(numbers: Limbs, factors: Words, addends: Words) -> Limbs:
    """The result has one more limb."""
    total = resized(numbers * factors, len(numbers) + 1)
    total[0] += addends
    return _carried(total)


def divide(numbers: Limbs, divisors: Words) -> tuple[Limbs, Words]:
    """The quotients and the remainders."""
    quotients, remainders = np.empty_like(numbers), np.zeros_like(divisors)
    for at in reversed(range(len(numbers))):
        quotients[at], remainders = np.divmod(remainders << BITS | numbers[at], divisors)
    return quotients, remainders


def _carried(total: Limbs) -> Limbs:
    for at in range(1, len(total)):
        total[at] += total[at - 1] >> BITS
    total &= MASK
    return total
