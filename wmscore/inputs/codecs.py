"""How a clip was compressed. That moves the pixel scores by more than checkpoints differ."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import av

LOSSLESS = "lossless"

_EXACT_CODECS = ("png", "apng", "bmp", "tiff", "ppm", "ffv1", "rawvideo", "huffyuv", "utvideo", "qtrle")
# x264 and x265 write their settings into the stream.
_RATE_CONTROL = re.compile(rb" rc=\w+ .{0,200}?\b(crf|qp|bitrate)=([\d.]+)")
# The marker, length and number of a JPEG's first table of quantisers, and its 64 steps.
_JPEG_TABLE = re.compile(rb"\xff\xdb\x00.\x00(.{64})", re.DOTALL)


def codec_of(stream: av.VideoStream, first: av.Packet) -> str:
    """Such as "h264 yuv420p at crf 23"."""
    name, pixels = stream.codec_context.codec.canonical_name, stream.codec_context.pix_fmt or ""
    content, quality = (stream.codec_context.extradata or b"") + bytes(first), ""
    if name == "mjpeg" and (table := _JPEG_TABLE.search(content)):
        quality = f" at a mean quantiser of {sum(table[1]) / 64:.0f}"
    elif name in ("h264", "hevc") and (setting := _RATE_CONTROL.search(content)):
        quality = f" at {setting[1].decode()} {float(setting[2]):g}"
    is_exact = name in _EXACT_CODECS or quality == " at qp 0"
    return LOSSLESS if is_exact and not pixels.startswith(("yuv", "pal")) else f"{name} {pixels}{quality}"


def is_of_unstated_quality(codec: str) -> bool:
    return codec != LOSSLESS and " at " not in codec
