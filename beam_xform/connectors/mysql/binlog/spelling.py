"""Values in the server's binary forms, spelt as a query would give them."""

import ipaddress
import re
import time

_DIGIT_BYTES = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)


def _digit_groups(precision: int, scale: int) -> list[int]:
    whole = precision - scale
    return list(filter(None, [whole % 9, *[9] * (whole // 9 + scale // 9), scale % 9]))


def decimal_bytes(precision: int, scale: int) -> int:
    return sum(_DIGIT_BYTES[digits] for digits in _digit_groups(precision, scale))


def decimal(raw: bytes, precision: int, scale: int) -> str:
    """Groups of nine digits. The first bit is set unless it is negative, when all are inverted."""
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
    number = int.from_bytes(raw, "little")
    return f"{number >> 9:04}-{number >> 5 & 15:02}-{number & 31:02}"


def packed_time(raw: bytes, whole_bytes: int) -> int:
    """A stored time or datetime as the server computes with it: 24 bits are the microseconds."""
    number, fraction_bytes = int.from_bytes(raw) - (1 << 8 * len(raw) - 1), len(raw) - whole_bytes
    whole, fraction = divmod(abs(number), 1 << 8 * fraction_bytes)
    packed: int = whole << 24 | fraction * 100 ** (3 - fraction_bytes)
    return -packed if number < 0 else packed


def datetime(packed: int, digits: int) -> str:
    year, month = divmod(packed >> 46, 13)
    return f"{year:04}-{month:02}-{packed >> 41 & 31:02} {clock(packed & (1 << 41) - 1, digits)}"


def clock(packed: int, digits: int) -> str:
    whole, micros = divmod(abs(packed), 1 << 24)
    spelt = f"{'-' * (packed < 0)}{whole >> 12:02}:{whole >> 6 & 63:02}:{whole & 63:02}"
    return spelt + _fraction(micros, digits)


def timestamp(raw: bytes, digits: int) -> str:
    seconds, micros = int.from_bytes(raw[:4]), int.from_bytes(raw[4:]) * 100 ** (7 - len(raw))
    moment = time.gmtime(seconds)[:6] if seconds or micros else (0,) * 6
    return "{:04}-{:02}-{:02} {:02}:{:02}:{:02}".format(*moment) + _fraction(micros, digits)


def _fraction(micros: int, digits: int) -> str:
    return f".{micros:06}"[: digits + 1] if digits else ""


def address(raw: bytes) -> str:
    """MariaDB's INET4 and INET6. Unlike others, it shortens even one group of zeros to `::`."""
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
