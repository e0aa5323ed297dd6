"""Seeded ways to damage a file's bytes."""

import zlib

import numpy as np

from anamode.core.errors import AnamodeError


def generator(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


def cuts(content, rng, count):
    """Anywhere, at the ends of lines, and in the last bytes, where a cut is hardest to see."""
    breaks = [k + 1 for k, byte in enumerate(content[:-1]) if byte == ord("\n")] or [0]
    places = {*rng.integers(len(content), size=count), *rng.choice(breaks, count // 2)}
    return [content[:k] for k in sorted(places | {len(content) - k for k in (1, 2, 3, 5)})]


def flips(content, rng, count, start=0):
    for place in rng.integers(start, len(content), count):
        yield (
            content[:place] + bytes([content[place] ^ 1 << rng.integers(8)]) + content[place + 1 :]
        )


def jumbles(content, rng, count):
    """Two runs of bytes swapped, one written twice, or one lost to zeros."""
    for k in range(count):
        a, b, c = np.sort(rng.integers(len(content), size=3))
        first, second = content[a:b], content[b:c]
        middle = (second + first, first + first + second, bytes(b - a) + second)[k % 3]
        yield content[:a] + middle + content[c:]


def outcomes(read, path, contents, damaged=None):
    """(content, result) for those that are read; the rest must get a short error of our own."""
    for content in contents:
        (damaged or path).write_bytes(content)
        try:
            result = read(path)
        except AnamodeError as error:
            assert str(error).startswith(f"{path}: ")
            assert "\n" not in str(error) and len(str(error)) < len(str(path)) + 400
        else:
            yield content, result
