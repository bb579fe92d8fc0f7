"""FF1 (NIST SP 800-38G) in radix 2, with each round run over a whole column at once.

Libraries take one value at a time, which is several times slower. AES is `cryptography`'s, and
the tests hold the rest equal to a library's FF1. One-letter names are those of the standard.
"""

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from beam_xform.transforms import limbs
from beam_xform.transforms.limbs import Limbs, Words

_ROUNDS = 10
_TWEAK_BYTES = 4
_ONE = np.uint64(1)

Blocks = NDArray[np.uint32]
"""An AES block for each row, as four big-endian words."""


class FF1:
    def __init__(self, key: bytes, decrypts: bool = False) -> None:
        # ECB is AES itself, applied to one block of each row.
        self._aes = Cipher(algorithms.AES(key), modes.ECB()).encryptor()
        self._decrypts = decrypts

    def permute(self, numbers: Limbs, largest: Limbs, tweaks: Words) -> Limbs:
        """Maps each number one-to-one into the range from 0 to its `largest`.

        A result beyond the range is encrypted again until it is inside: cycle walking.
        """
        bits = np.maximum(limbs.bit_length(largest), 2)
        half_bytes = (bits + 15) // 16
        results = numbers.copy()
        for b in np.unique(half_bytes).tolist():
            rows = np.flatnonzero(half_bytes == b)
            while len(rows):
                step = self._feistel(results.take(rows, axis=1), bits[rows], tweaks[rows], b)
                results[:, rows] = step = limbs.resized(step, len(numbers))
                rows = rows[limbs.greater(step, largest.take(rows, axis=1))]
        return results

    def _feistel(self, numbers: Limbs, bits: NDArray[np.int64], tweaks: Words, b: int) -> Limbs:
        """The rows may differ in their bits, but the larger half of each fills `b` bytes."""
        count = (b + 3) // 4
        n = bits.astype(np.uint64)
        u = n >> _ONE
        # These are the bits that the highest limb of each half holds.
        u_top, v_top = (each - np.uint64(32 * (count - 1)) for each in (u, n - u))
        masks = [(_ONE << top) - _ONE for top in (u_top, v_top)]
        halves = _split(limbs.resized(numbers, 2 * count), v_top)

        p = np.tile(np.array([0x01020100, 0x00020A00, 0, _TWEAK_BYTES], ">u4"), (len(n), 1))
        p[:, 1] |= u.astype(np.uint8)
        p[:, 2] = n
        after_p = self._encrypted(p)
        q = np.zeros((len(n), 4 * ((_TWEAK_BYTES + b) // 16 + 1)), ">u4")
        q[:, 0] = tweaks

        combine = limbs.subtract if self._decrypts else limbs.add
        for i in reversed(range(_ROUNDS)) if self._decrypts else range(_ROUNDS):
            # The halves take turns, which comes to the same as swapping them after each round.
            turn = i % 2
            for at, limb in enumerate(halves[1 - turn]):
                q[:, -1 - at] = limb
            q.view(np.uint8)[:, -1 - b] = i
            halves[turn] = combine(halves[turn], self._y(after_p, q, count))
            halves[turn][-1] &= masks[turn]
        return _joined(halves[0], halves[1], v_top)

    def _y(self, after_p: Blocks, q: Blocks, count: int) -> Limbs:
        """The round function's result, without its highest limb, which the modulus removes."""
        r = after_p
        for at in range(0, q.shape[1], 4):
            r = self._encrypted(_xor(r, q[:, at : at + 4]))
        s = list(r.T)
        for j in range(1, count // 4 + 1):
            s += list(self._encrypted(_xor(r, np.array([0, 0, 0, j], ">u4"))).T)
        return np.array(s[count:0:-1], np.uint64)

    def _encrypted(self, blocks: Blocks) -> Blocks:
        # Older releases of cryptography take a buffer's first dimension for its length.
        content = blocks.view(np.uint8).ravel().data
        return np.frombuffer(self._aes.update(content), ">u4").reshape(-1, 4)


def _xor(left: Blocks, right: Blocks) -> Blocks:
    # Arithmetic on big-endian words would swap their bytes.
    return (left.view(np.uint64) ^ right.view(np.uint64)).view(">u4")


def _split(numbers: Limbs, v_top: Words) -> list[Limbs]:
    """The high half and the low half."""
    count = len(numbers) // 2
    high = (numbers[count - 1 : -1] | numbers[count:] << limbs.BITS) >> v_top & limbs.MASK
    low = numbers[:count].copy()
    low[-1] &= (_ONE << v_top) - _ONE
    return [high, low]


def _joined(high: Limbs, low: Limbs, v_top: Words) -> Limbs:
    count, shifted = len(low), high << v_top
    numbers = limbs.resized(low, 2 * count)
    numbers[count - 1 : -1] |= shifted & limbs.MASK
    numbers[count:] |= shifted >> limbs.BITS
    return numbers
