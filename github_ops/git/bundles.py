"""Reads git's bundle format just far enough to know its size before git expands it."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from github_ops.errors import BadBundle, TooLarge

_SIGNATURE = b"# v2 git bundle\n"
_OFFSET_DELTA, _REF_DELTA = 6, 7
_STEP = 1 << 14


@dataclass(frozen=True)
class BundleLimits:
    """The most that a working tree may differ by, once expanded. `files` counts folders too."""

    files: int = 50_000
    bytes: int = 200 * 1024 * 1024


def header(prerequisite: str, tips: Iterable[str]) -> bytes:
    refs = "".join(f"{tip} refs/sayso/{index}\n" for index, tip in enumerate(tips))
    return _SIGNATURE + f"-{prerequisite} \n{refs}\n".encode()


def packs(data: bytes, limits: BundleLimits | None = None) -> list[bytes]:
    """The pack of each bundle in `data`, which may be several end to end. Limits apply to their sum."""
    found, position, objects, size = [], 0, 0, 0
    try:
        while position < len(data):
            start = data.index(b"\n\n", position) + 2
            if not data.startswith(_SIGNATURE, position) or not data.startswith(b"PACK", start):
                raise ValueError("not a bundle")
            position = start + 12
            count = int.from_bytes(data[start + 8 : position])
            objects += count
            if limits and objects > limits.files + 2:
                raise too_many_files(limits)
            for _ in range(count):
                position, expanded = _skip_object(data, position, limits.bytes - size if limits else None)
                size += expanded
                if limits and size > limits.bytes:
                    raise too_many_bytes(limits)
            position += 20  # the checksum
            found.append(data[start:position])
    except (ValueError, IndexError, zlib.error):
        raise BadBundle("The bundle is damaged or cut short, so it was not taken in.") from None
    return found


def too_many_files(limits: BundleLimits) -> TooLarge:
    return TooLarge(f"The changes span more than {limits.files:,} files and folders, which is the limit.")


def too_many_bytes(limits: BundleLimits) -> TooLarge:
    return TooLarge(f"The changed files hold more than {limits.bytes:,} bytes, which is the limit.")


def _skip_object(data: bytes, position: int, room: int | None) -> tuple[int, int]:
    """Where the next object starts, and this one's expanded size. Inflates nothing that exceeds `room`."""
    first = data[position]
    kind, size, position = first >> 4 & 7, first & 15, position + 1
    if first & 128:
        high, position = _varint(data, position)
        size |= high << 4
    if room is not None and size > room:
        return position, size
    if kind == _OFFSET_DELTA:
        _, position = _varint(data, position)
    elif kind == _REF_DELTA:
        position += 20
    start, seen, end = b"", 0, position
    for piece, end in _inflate(data, position):  # noqa: B007
        start, seen = start + piece[: 20 - len(start)], seen + len(piece)
        if seen > size:
            raise ValueError("larger than declared")
    if kind in (_OFFSET_DELTA, _REF_DELTA):  # a delta starts with the sizes of its source and its result
        size = max(size, _varint(start, _varint(start, 0)[1])[0])
    return end, size


def _inflate(data: bytes, position: int) -> Iterator[tuple[bytes, int]]:
    inflater = zlib.decompressobj()
    while not inflater.eof:
        chunk = data[position : position + _STEP]
        if not chunk:
            raise ValueError("cut short")
        piece = inflater.decompress(chunk)
        position += len(chunk) - len(inflater.unused_data)
        yield piece, position


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index in range(10):
        byte = data[position + index]
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, position + index + 1
    raise ValueError("endless number")
