"""Files that end before their container says that they do. FFmpeg reads most of them without a word."""

import os
from typing import IO

_MATROSKA = b"\x1a\x45\xdf\xa3"
# A Matroska writer that cannot seek leaves the size of these open: the segment, and a cluster of frames.
_OPEN_ENDED = (0x18538067, 0x1F43B675)
_MP4_STARTS = (b"ftyp", b"styp", b"moov", b"mdat", b"free", b"wide")


def is_truncated(stream: IO[bytes]) -> bool:
    size = stream.seek(0, os.SEEK_END)
    head = _read(stream, 0, 12)
    if head[4:8] in _MP4_STARTS:
        return _boxes_overrun(stream, size)
    if head.startswith(_MATROSKA):
        return _elements_overrun(stream, size)
    if head.startswith(b"RIFF"):
        return size < int.from_bytes(head[4:8], "little") + 8 < 1 << 32
    if head.startswith(b"GIF8"):
        return b"\0;" not in _read(stream, max(size - 16, 0), 16)
    return head.startswith(b"\xff\xd8") and _jpeg_lacks_its_end(_read(stream, 0, size))


def _read(stream: IO[bytes], position: int, count: int) -> bytes:
    stream.seek(position)
    return stream.read(count)


def _boxes_overrun(stream: IO[bytes], size: int) -> bool:
    position, kind = 0, b""
    while position + 8 <= size:
        head = _read(stream, position, 16)
        length, kind = int.from_bytes(head[:4]), head[4:8]
        length = int.from_bytes(head[8:]) if length == 1 else length
        if length < 8:
            return False
        position += length
    # Anything else that overruns is a trailer of some other kind. A fragment's header needs its frames.
    return kind == b"moof" or (position > size and kind in (b"mdat", b"moov"))


def _elements_overrun(stream: IO[bytes], size: int) -> bool:
    position = 0
    while position < size:
        head = _read(stream, position, 12).ljust(20, b"\1")
        # Both the id and the size tell their own length by their leading zeros.
        id_bytes = 9 - head[0].bit_length()
        size_bytes = 9 - head[id_bytes].bit_length()
        id, all_ones = int.from_bytes(head[:id_bytes]), (1 << 7 * size_bytes) - 1
        length = int.from_bytes(head[id_bytes:][:size_bytes]) & all_ones
        is_open = id in _OPEN_ENDED and length == all_ones
        position += id_bytes + size_bytes + (0 if is_open else length)
        if id == _OPEN_ENDED[0] and not is_open:
            break
    return position > size


def _jpeg_lacks_its_end(content: bytes) -> bool:
    # Skips the headers, one of which may hold a thumbnail with an end of its own.
    position = 2
    while content[position : position + 1] == b"\xff" and content[position + 1 : position + 2] != b"\xda":
        is_padding = content[position + 1 : position + 2] == b"\xff"
        position += 1 if is_padding else 2 + int.from_bytes(content[position + 2 : position + 4])
    return content.find(b"\xff\xd9", position) < 0
