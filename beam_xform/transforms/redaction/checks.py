"""Whether a candidate is what it looks like. Each is given in lower-case ASCII."""

import importlib
import re
from functools import cache

import phonenumbers
from stdnum import luhn, numdb
from stdnum.iso7064 import mod_97_10

YEAR = r"(?:19|20)\d\d"
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_DATE = rf"{YEAR}[ ./-]{_DAY}[ ./-]{_DAY}|{_DAY}[ ./-]{_DAY}[ ./-](?:{YEAR}|\d\d)"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?"
_AMOUNT = (
    r"(?:0|[1-9]\d{0,8})(?:\.\d+|,\d\d?)|[1-9]\d{0,2}(?:,\d{2,3})+(?:\.\d+)?"
    r"|[1-9]\d?(?:\.\d{3})+|[1-9]\d{0,2}(?:\.\d{3})+,\d\d?"
)
_VERSION = r"(?!0\d)(?=(?:\d+\.){0,2}\d\b)\d{1,4}(?:\.\d{1,5}){2,3}|[1-9]\d?\.\d\d\.\d{1,3}"
_ORDINARY = rf"(?:{_DATE}|{_TIME}|{_AMOUNT}|{_VERSION})"
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"

is_ordinary = re.compile(rf"{_ORDINARY}(?:[/:-]{_ORDINARY})?").fullmatch
"""A date, time, amount or version, or a range of them."""
is_ipv4 = re.compile(
    # The first form may end in a port, and the second is padded with zeros.
    rf"{_OCTET}(?:\.{_OCTET}){{3}}(?:\.\d{{3,5}})?|[0-2]\d\d(?:\.[0-2]\d\d){{3}}(?<!000)"
).fullmatch
has_digit = re.compile(r"\d").search
_is_round_or_dated = re.compile(
    rf"{_DATE}|{YEAR}(?:[ /-]+{YEAR})+|[1-9]\d*00 ?- ?[1-9]\d*00|[1-9](?: \d{{3}})+"
    r"|[1-9]\d*00(?: [1-9]\d*00)+|[1-9]\d{0,2}[ .]\d{3}[ .]\d00"
).fullmatch
_groups = re.compile(r"\d+").findall

NATIONAL_IDS = {
    "be.nn": r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d",
    "br.cpf": r"\d{3}\.\d{3}\.\d{3}-\d\d",
    "ch.ssn": r"756\.?\d{4}\.?\d{4}\.?\d\d",
    "cn.ric": r"\d{17}[\dx]",
    "de.idnr": r"\d\d ?\d{3} ?\d{3} ?\d{3}",
    "es.dni": r"\d{8}-?[a-z]",
    "es.nie": r"[xyz]-?\d{7}-?[a-z]",
    "fi.hetu": r"\d{6}[a+-]\d{3}[\da-y]",
    "fr.nir": r"[12] ?\d\d ?\d\d ?\d[\dab] ?\d{3} ?\d{3} ?\d\d",
    "in_.pan": r"[a-z]{5}\d{4}[a-z]",
    "it.codicefiscale": r"[a-z]{6}\d\d[a-z]\d\d[a-z]\d{3}[a-z]",
    "mx.curp": r"[a-z]{4}\d{6}[a-z]{6}[a-z\d]\d",
    "pl.pesel": r"\d{11}",
    "se.personnummer": r"(?:19|20)?\d{6}[+-]\d{4}",
    "us.ssn": r"\d{9}",
}
"""By the module of stdnum that confirms it: how each is written."""
_WITHOUT_TRUNK_PREFIX = {"US": 1, "CA": 1, "IN": 91, "CN": 86, "BR": 55, "MX": 52, "IT": 39}
"""Large countries that write ten digits or more with no 0 in front, and their calling codes."""


def is_national_id(text: str) -> bool:
    return any(
        shape.fullmatch(text) and importlib.import_module(module).is_valid(text.upper())
        for module, shape in _national_shapes()
    )


@cache
def _national_shapes() -> list[tuple[str, re.Pattern[str]]]:
    return [(f"stdnum.{name}", re.compile(shape)) for name, shape in NATIONAL_IDS.items()]


def iban_countries() -> dict[int, list[str]]:
    """By the number of characters that follow the check digits."""
    countries: dict[int, list[str]] = {}
    for _, country, _, facts, _ in numdb.get("iban").prefixes:
        length = sum(map(int, _groups(facts["bban"])))
        countries.setdefault(length, []).append(country.lower())
    return countries


def is_iban(text: str) -> bool:
    compact = re.sub(r"\W", "", text)
    return mod_97_10.is_valid(compact[4:] + compact[:4])


def holds_card(text: str) -> bool:
    """Whether some of the groups make a card number. A year or a security code may adjoin it."""
    if _is_round_or_dated(text):
        return False
    groups = _groups(text)
    for first in range(len(groups)):
        number = ""
        for group in groups[first : first + 5]:
            number += group
            if len(number) >= 14 and _is_card(number):
                return True
    return _is_card("".join(groups))


def _is_card(digits: str) -> bool:
    # Thirteen digits that start with 1 or 9 are a time in milliseconds or an ISBN.
    is_other = len(digits) == 13 and digits[0] in "19"
    return 12 <= len(digits) <= 19 and not is_other and luhn.is_valid(digits)


def is_international_phone(text: str) -> bool:
    """Another number may follow it, so any of its groups may be the last."""
    groups = _groups(text.partition("x")[0].replace("(0)", " "))[:9]
    return any(
        phonenumbers.is_possible_number_string(f"+{''.join(groups[:count])}", "ZZ")
        for count in range(len(groups), 0, -1)
    )


def is_phone(text: str) -> bool:
    """Nearly any seven digits can be dialled somewhere, so the way they are grouped decides."""
    number = text.partition("x")[0].rstrip(" e")
    groups = _groups(number)
    digits = "".join(groups)
    if len(groups) == 1:
        return 9 <= len(digits) <= 15 and (digits[0] == "0" or _is_in_service(digits))
    if _is_round_or_dated(number):
        return False
    if len(digits) > 15:  # It may be several, one after the other.
        return bool(re.search(r"\b00?[1-9]|\(|\d-\d+ \d+-\d", number))
    return sum(len(group) == 1 for group in groups) <= 2


def _is_in_service(digits: str) -> bool:
    """As a national number, or as an international one that has lost its plus sign."""
    readings = [(region, code, digits) for region, code in _WITHOUT_TRUNK_PREFIX.items()]
    for cut in (1, 2, 3) if len(digits) > 10 else ():
        code = int(digits[:cut])
        readings.append((phonenumbers.region_code_for_country_code(code), code, digits[cut:]))
    return any(
        phonenumbers.is_valid_number_for_region(phonenumbers.PhoneNumber(code, int(rest)), region)
        for region, code, rest in readings
    )
