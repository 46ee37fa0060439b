"""The CRC-32 of a file whose parts are seen by different ranks, in any order."""

import functools
import operator
import zlib

from wavesim.split import Split

_POLYNOMIAL, _ONE = 0xEDB88320, 1 << 31  # with the bits reversed, as zlib has them


class Checksum:
    """The CRC of A and then B is that of A times x to the bits in B, plus that of B.

    So the parts' CRCs can be computed apart, in the arithmetic of polynomials modulo two.
    """

    def __init__(self, length: int) -> None:
        self._length = length
        self._crcs: dict[int, int] = {}  # of each run of bytes, by the position after it

    def add(self, position: int, data: bytes | memoryview) -> None:
        self._crcs[position + len(data)] = zlib.crc32(data, self._crcs.pop(position, 0))

    def combined(self, split: Split) -> bytes:
        """Return the four bytes, once the ranks have added every byte of the file just once."""
        parts = (_shifted(crc, 8 * (self._length - stop)) for stop, crc in self._crcs.items())
        own = functools.reduce(operator.xor, parts, 0)
        return int(functools.reduce(operator.xor, split.allgather(own))).to_bytes(4, "little")


def _shifted(crc: int, bits: int) -> int:
    square = _ONE >> 1
    for k in range(bits.bit_length()):
        crc, square = _product(crc, square) if bits >> k & 1 else crc, _product(square, square)
    return crc


def _product(a: int, b: int) -> int:
    found = 0
    for k in range(32):
        found ^= b if a & _ONE >> k else 0
        b = b >> 1 ^ _POLYNOMIAL * (b & 1)
    return found
