"""How a clip was compressed. That moves the pixel scores by more than checkpoints differ."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import av

LOSSLESS = "lossless"
HDR, WIDE_GAMUT, UNTAGGED = "HDR", "wide gamut (BT.2020)", "untagged"

# By their numbers in ITU-T H.273.
_HDR_TRANSFERS = {16: "PQ", 18: "HLG"}
_BT2020_PRIMARIES = 9
_MATRICES = {1: "BT.709", 5: "BT.601", 6: "BT.601", 9: "BT.2020"}

_EXACT_CODECS = ("png", "apng", "bmp", "tiff", "ppm", "ffv1", "rawvideo", "huffyuv", "utvideo", "qtrle")
# x264 and x265 write their settings into the stream.
_RATE_CONTROL = re.compile(rb" rc=\w+ .{0,200}?\b(crf|qp|bitrate)=([\d.]+)")
# The marker, length and number of a JPEG's first table of quantisers, and its 64 steps.
_JPEG_TABLE = re.compile(rb"\xff\xdb\x00.\x00(.{64})", re.DOTALL)


def codec_of(stream: av.VideoStream, first: av.Packet) -> str:
    """Such as "h264 yuv420p at crf 23"."""
    name, pixels = stream.codec_context.codec.canonical_name, stream.codec_context.pix_fmt or ""
    content, level = (stream.codec_context.extradata or b"") + bytes(first), ""
    if name == "mjpeg" and (table := _JPEG_TABLE.search(content)):
        level = f" at a mean quantiser of {sum(table[1]) / 64:.0f}"
    elif name in ("h264", "hevc") and (setting := _RATE_CONTROL.search(content)):
        level = f" at {setting[1].decode()} {float(setting[2]):g}"
    is_exact = name in _EXACT_CODECS or level == " at qp 0"
    return LOSSLESS if is_exact and not pixels.startswith(("yuv", "pal")) else f"{name} {pixels}{level}"


def colours_of(frame: av.VideoFrame) -> str | None:
    """What its tags say of its colours, such as "BT.709"; None where they hold nothing to misread."""
    if transfer := _HDR_TRANSFERS.get(frame.color_trc):
        return f"{HDR} ({transfer})"
    if frame.color_primaries == _BT2020_PRIMARIES:
        return WIDE_GAMUT
    return _MATRICES.get(frame.colorspace, UNTAGGED) if frame.format.name.startswith("yuv") else None


def is_of_unstated_quality(codec: str) -> bool:
    return codec != LOSSLESS and " at " not in codec
