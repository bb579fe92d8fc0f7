"""Formats values from the binlog's binary forms as the text that a query would give."""

import ipaddress
import re
import time

_DIGIT_BYTES = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)


def _bit_fields(number: int, *widths: int) -> list[int]:
    """Splits off low fields of those widths. The high bits that are left come first."""
    fields: list[int] = []
    for width in reversed(widths):
        number, field = divmod(number, 1 << width)
        fields.insert(0, field)
    return [number, *fields]


def _digit_groups(precision: int, scale: int) -> list[int]:
    whole = precision - scale
    return list(filter(None, [whole % 9, *[9] * (whole // 9 + scale // 9), scale % 9]))


def decimal_bytes(precision: int, scale: int) -> int:
    return sum(_DIGIT_BYTES[digits] for digits in _digit_groups(precision, scale))


def decimal(raw: bytes, precision: int, scale: int) -> str:
    """Digits come in groups of nine. The top bit is flipped, and a negative number inverted."""
    is_negative, bits = raw[0] < 0x80, 8 * len(raw)
    sign_bit, all_bits = 1 << (bits - 1), (1 << bits) - 1
    number = int.from_bytes(raw) ^ sign_bit
    if is_negative:
        number ^= all_bits
    digits = ""
    for count in _digit_groups(precision, scale):
        bits -= 8 * _DIGIT_BYTES[count]
        group, number = divmod(number, 1 << bits)
        digits += str(group).zfill(count)
    whole, fraction = digits[: precision - scale].lstrip("0") or "0", digits[precision - scale :]
    return f"{'-' * is_negative}{whole}{'.' * bool(scale)}{fraction}"


def date(raw: bytes) -> str:
    year, month, day = _bit_fields(int.from_bytes(raw, "little"), 4, 5)
    return f"{year:04}-{month:02}-{day:02}"


def packed_time(raw: bytes, whole_bytes: int) -> int:
    """Converts a stored time or datetime to the packed form, whose low 24 bits are microseconds."""
    sign_bit, fraction_bytes = 1 << (8 * len(raw) - 1), len(raw) - whole_bytes
    number = int.from_bytes(raw) - sign_bit
    whole, fraction = divmod(abs(number), 1 << (8 * fraction_bytes))
    packed: int = (whole << 24) + fraction * 100 ** (3 - fraction_bytes)
    return -packed if number < 0 else packed


def datetime(packed: int, digits: int) -> str:
    months, day, time_of_day = _bit_fields(packed, 5, 41)
    year, month = divmod(months, 13)
    return f"{year:04}-{month:02}-{day:02} {clock(time_of_day, digits)}"


def clock(packed: int, digits: int) -> str:
    hours, minutes, seconds, micros = _bit_fields(abs(packed), 6, 6, 24)
    sign = "-" if packed < 0 else ""
    return f"{sign}{hours:02}:{minutes:02}:{seconds:02}{_fraction(micros, digits)}"


def timestamp(raw: bytes, digits: int) -> str:
    seconds, micros = int.from_bytes(raw[:4]), int.from_bytes(raw[4:]) * 100 ** (7 - len(raw))
    moment = time.gmtime(seconds)[:6] if seconds or micros else (0,) * 6
    return "{:04}-{:02}-{:02} {:02}:{:02}:{:02}".format(*moment) + _fraction(micros, digits)


def _fraction(micros: int, digits: int) -> str:
    return f".{micros:06}"[: digits + 1] if digits else ""


def address(raw: bytes) -> str:
    """MariaDB's INET4 and INET6. MariaDB shortens even a single group of zeros to `::`."""
    last = ipaddress.IPv4Address(raw[-4:])
    if len(raw) == 4:
        return str(last)
    if raw[:12] == bytes(10) + b"\xff\xff":
        return f"::ffff:{last}"
    if raw[:12] == bytes(12) and any(raw[12:14]):
        return f"::{last}"
    text = ":".join(group.lstrip("0") or "0" for group in raw.hex(":", 2).split(":"))
    runs = re.finditer(r"\b0(:0)*\b", text)
    if not (gap := max(runs, key=lambda run: len(run[0]), default=None)):
        return text
    return f"{text[: gap.start()].rstrip(':')}::{text[gap.end() :].lstrip(':')}"
