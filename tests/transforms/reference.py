"""docs/constructions.md, implemented from its text, with none of the product's code."""

import base64
import hmac
import math
import re
import string
from bisect import bisect_right

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.cmac import CMAC

from tests.support import KEY


def subkey(keyword, *domains, length=32, key=KEY):
    labels = [label.encode() for label in ("beam-xform", keyword, *domains)]
    info = b"".join(len(label).to_bytes(4) + label for label in labels)
    extracted = hmac.digest(bytes(32), key.encode(), "sha256")
    first = hmac.digest(extracted, info + b"\1", "sha256")
    return (first + hmac.digest(extracted, first + info + b"\2", "sha256"))[:length]


def pseudonym(text, *domains):
    key = subkey("anonymize", *domains).hex() if domains else KEY
    return hmac.digest(key.encode(), text.encode(), "sha256").hex()


def offset(subject, days, *domains):
    key = subkey("shift", *domains).hex().encode()
    r = int.from_bytes(hmac.digest(key, subject.rstrip(" ").encode(), "sha256")[:8]) % (2 * days)
    return r - days if r < days else r - days + 1


def _xor(left, right):
    return bytes(a ^ b for a, b in zip(left, right, strict=True))


def siv(key, plain, *associated):
    """RFC 5297."""
    half = len(key) // 2

    def cmac(message):
        mac = CMAC(algorithms.AES(key[:half]))
        mac.update(message)
        return mac.finalize()

    def doubled(block):
        return (int.from_bytes(block) * 2 % 2**128 ^ 0x87 * (block[0] >> 7)).to_bytes(16)

    d = cmac(bytes(16))
    for each in associated:
        d = _xor(doubled(d), cmac(each))
    if len(plain) >= 16:
        v = cmac(plain[:-16] + _xor(plain[-16:], d))
    else:
        v = cmac(_xor(doubled(d), (plain + b"\x80").ljust(16, b"\0")))
    counter = (int.from_bytes(v) & ~(1 << 63 | 1 << 31)).to_bytes(16)
    return v + Cipher(algorithms.AES(key[half:]), modes.CTR(counter)).encryptor().update(plain)


def token(plain, *domains):
    sealed = plain and siv(subkey("encrypt", *domains, length=64), plain)
    return base64.urlsafe_b64encode(sealed).decode().rstrip("=")


def ff1(key, tweak, radix, n, x):
    """NIST SP 800-38G, algorithm 7, on the number that the n numerals stand for."""
    aes = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update
    u, v = n // 2, n - n // 2
    left, right = divmod(x, radix**v)
    b = ((radix**v - 1).bit_length() + 7) // 8
    d = 4 * math.ceil(b / 4) + 4
    p = b"\1\2\1" + radix.to_bytes(3) + bytes([10, u % 256]) + n.to_bytes(4)
    p += len(tweak).to_bytes(4)
    for i in range(10):
        message = p + tweak + bytes((-len(tweak) - b - 1) % 16) + bytes([i]) + right.to_bytes(b)
        r = bytes(16)
        for at in range(0, len(message), 16):
            r = aes(_xor(r, message[at : at + 16]))
        s = r + b"".join(aes(_xor(r, j.to_bytes(16))) for j in range(1, math.ceil(d / 16)))
        left, right = right, (left + int.from_bytes(s[:d])) % radix ** (v if i % 2 else u)
    return left * radix**v + right


def _permuted(x, size, tweak, domains):
    n = max((size - 1).bit_length(), 2)
    while (x := ff1(subkey("scramble", *domains), tweak, 2, n, x)) >= size:
        pass
    return x


def scrambled_integer(value, *domains):
    limits = [10**p for p in range(1, 77)]
    for b in (8, 16, 24, 32, 64):
        limits += [2 ** (b - 1), 2**b] if value >= 0 else [2 ** (b - 1) + 1]
    starts = sorted([0, 1, *limits, *(limit - limit // 10 for limit in limits if limit > 10)])
    band = bisect_right(starts, abs(value)) - 1
    start, end = starts[band : band + 2]
    tweak = (b"+" if value >= 0 else b"-") + band.to_bytes(3)
    magnitude = start + _permuted(abs(value) - start, end - start, tweak, domains)
    return magnitude if value >= 0 else -magnitude


def _uuid(text, domains):
    h = text.replace("-", "")
    x = int(h[:12] + h[13:16] + h[17:], 16)
    y = f"{_permuted(x, 16**30, b'U' + bytes(3), domains):030x}"
    return f"{y[:8]}-{y[8:12]}-{h[12]}{y[12:15]}-{h[16]}{y[15:18]}-{y[18:]}"


def _characters(text, domains):
    alphabets = {
        at: alphabet
        for at, character in enumerate(text)
        for alphabet in (string.digits, string.ascii_lowercase, string.ascii_uppercase)
        if character in alphabet
    }
    x, radices = 0, [len(alphabet) for alphabet in alphabets.values()]
    for at, alphabet in alphabets.items():
        x = x * len(alphabet) + alphabet.index(text[at])
    tweak = b"T\0" + bytes([radices.count(26), radices.count(10)])
    y, result = _permuted(x, math.prod(radices), tweak, domains), list(text)
    for at, alphabet in reversed(alphabets.items()):
        y, numeral = divmod(y, len(alphabet))
        result[at] = alphabet[numeral]
    return "".join(result)


def _zero_led(text, domains):
    sign, zero, rest = text.partition("0")
    return sign + zero + _characters(rest, domains)


_FORMS = {
    "-?[1-9][0-9]{0,75}": lambda text, domains: str(scrambled_integer(int(text), *domains)),
    "-?0[0-9]{0,75}": _zero_led,
    "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": _uuid,
    "[0-9A-F]{8}(-[0-9A-F]{4}){3}-[0-9A-F]{12}": lambda text, domains: _uuid(text, domains).upper(),
    "(?s).*": _characters,
}


def scrambled_text(padded, *domains):
    def form(text):
        return next(pattern for pattern in _FORMS if re.fullmatch(pattern, text))

    text = padded.rstrip(" ")
    own = form(text)
    while form(text := _FORMS[own](text, domains)) != own:
        pass
    return text.ljust(len(padded))
