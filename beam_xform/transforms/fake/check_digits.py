"""Check digits for a whole column at once. Each function fills in the `?` of one template.

A number is a row of `Characters`, which holds each character's distance from "0".
"""

import numpy as np
from numpy.typing import NDArray

Characters = NDArray[np.uint8]
_LETTER_A = ord("A") - ord("0")
_DOUBLED = np.array([0, 2, 4, 6, 8, 1, 3, 5, 7, 9], np.uint8)
_CCC_WEIGHTS = (1, 2, 4, 8, 5, 10, 9, 7, 3, 6)
_CCC_DIGITS = np.array([0, 1, 9, 8, 7, 6, 5, 4, 3, 2, 1], np.uint8)
_DNI_LETTERS = np.frombuffer(b"TRWAGMYFPDXBNJZSQVHLCKE", np.uint8) - ord("0")


def luhn(card: Characters) -> None:
    total = _DOUBLED[card[:, -2::-2]].sum(axis=1) + card[:, -3::-2].sum(axis=1)
    card[:, -1] = (10 - total % 10) % 10


def iban(number: Characters) -> None:
    number[:, 2:4] = 0
    _put_pair(number[:, 2:4], 98 - _remainder(number, 97, start=4))


def french_iban(number: Characters) -> None:
    _put_pair(number[:, -2:], 97 - _remainder(number[:, 4:-2], 97) * 100 % 97)
    number[:, 2:4] = 7, 6  # The RIB key makes the account a multiple of 97, so these never vary.


def spanish_iban(number: Characters) -> None:
    for place, digits in [(12, number[:, 4:12]), (13, number[:, 14:])]:
        total = np.zeros(len(number), np.uint16)
        for digit, weight in zip(digits.T[::-1], _CCC_WEIGHTS[::-1], strict=False):
            total += digit * np.uint8(weight)
        number[:, place] = _CCC_DIGITS.take(total % 11)
    iban(number)


def german_tax_id(number: Characters) -> None:
    """ISO 7064, MOD 11,10."""
    product = np.full(len(number), 10, np.uint8)
    for digit in number[:, :-1].T:
        product = ((product + digit + 9) % 10 + 1) * 2 % 11
    number[:, -1] = (11 - product) % 10


def french_nir(number: Characters) -> None:
    _put_pair(number[:, -2:], 97 - _remainder(number[:, :-2], 97))


def spanish_dni(number: Characters) -> None:
    number[:, -1] = _DNI_LETTERS[_remainder(number[:, :-1], 23)]


def _remainder(number: Characters, divisor: int, start: int = 0) -> NDArray[np.int32]:
    """Of the number that is read from `start` to the end, and on from the beginning.

    A letter counts as two digits, from 10 for A. Letters must be the same in all rows.
    """
    total, weight = np.zeros(len(number), np.int32), 1
    for place in reversed(np.roll(np.arange(number.shape[1]), -start)):
        if (letter := int(number[0, place]) - _LETTER_A) >= 0:
            total += weight * (10 + letter)
        else:
            total += number[:, place].astype(np.int32) * weight
        weight = weight * (100 if letter >= 0 else 10) % divisor
    return total % divisor


def _put_pair(places: Characters, value: NDArray[np.int32]) -> None:
    places[:, 0], places[:, 1] = np.divmod(value, 10)
