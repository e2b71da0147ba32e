"""A real clip, its generations and their error maps as the tiles of one video, which so stay in step.

No frame is skipped, since a flicker lives between neighbours. A long clip is cut to a stretch instead.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from itertools import chain, islice, zip_longest
from math import sqrt
from typing import Any

import av
import cv2
import numpy as np
from av.codec.codec import UnknownCodecError

from wmscore.errors import BadInput, one_line
from wmscore.inputs.decoding import decode
from wmscore.inputs.frames import Frame
from wmscore.inputs.sources import Source
from wmscore.inputs.views import Box, cropped
from wmscore.protocol import Protocol

# Of all tiles and frames together: five tiles of 320×240 over 49 frames.
_PIXELS = 5 * 320 * 240 * 49
_LEAST_TILE_PIXELS = 192 * 108
# By the number of tiles in a row.
_MOST_TILE_PIXELS = {1: 640 * 360, 2: 480 * 270, 3: 320 * 240}
# What a clip may take, unless that would smear it: the encoder's faults must not pass for the model's.
_BYTES = 400_000
_QUALITY = {"crf": "10", "qmin": "4", "qmax": "46"}
_USUAL_FPS = 10.0
# The error, in levels of 255, at which the map is brightest. It is fixed, so that maps can be compared.
_FULL_ERROR = 96
_TO_LEVEL = np.full((1, 3), 255 / _FULL_ERROR / 3)
_INFERNO = np.ascontiguousarray(
    cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], cv2.COLORMAP_INFERNO)[..., ::-1]
)
_BT601, _LIMITED_RANGE = 5, 1

# Width and height.
Size = tuple[int, int]


def side_by_side(
    reference: Source | None,
    generations: Sequence[Source | None],
    protocol: Protocol,
    frames: range,
    planned: int = 0,
) -> tuple[bytes, dict[str, Any]]:
    """A WebM file of those `frames` that exist, and how to show it. A generation that is None is frozen.

    `tiles` names each row's tiles: "real", a generation's number, "error" and its number, or None.
    A preview of a video of `planned` frames gets that video's size and quality.
    """
    frames = range(frames.start, min(frames.stop, protocol.window or frames.stop))
    sources = [reference, *generations]
    clips = {
        i: _frames(source, protocol, frames, protocol.crop if i else None)
        for i, source in enumerate(sources)
        if source
    }
    lead, first = next(((i, frame) for i, clip in clips.items() for frame in clip), (0, None))
    if first is None or (reference and lead):
        raise BadInput(f"it has no frame {frames.start}")
    clips[lead] = chain([first], clips[lead])

    numbers = [str(i) for i in range(len(generations))]
    errors = [f"error {number}" for number in numbers]
    tiles: list[list[Any]] = [numbers]
    if reference:
        tiles = [["real", *numbers], [None, *errors]] if len(numbers) > 1 else [["real", *numbers, *errors]]
    height, width = protocol.size or first.pixels.shape[:2]
    expected = planned or min(len(frames), first.claimed_length or len(frames))
    room = _PIXELS / (expected * sum(tile is not None for row in tiles for tile in row))
    tile = _tile_size(width, height, min(max(room, _LEAST_TILE_PIXELS), _MOST_TILE_PIXELS[len(tiles[0])]))
    # Errors are taken before the last halving, which would average the fine ones away.
    compared = (2 * tile[0], 2 * tile[1]) if reference and width > 1.1 * tile[0] else (width, height)

    count = 0

    def pictures() -> Iterator[np.ndarray]:
        nonlocal count
        frozen = None
        for count, found in enumerate(zip_longest(*clips.values()), 1):
            full = {i: _resized(f.pixels, compared) for i, f in zip(clips, found, strict=True) if f}
            if reference and 0 not in full:
                count -= 1
                return
            if frozen is None or count <= protocol.context:
                frozen = full.get(0)
            own = [full.get(i) if source else frozen for i, source in enumerate(generations, 1)]
            yield _picture(tiles, tile, full.get(0), own)

    fps = min(max(first.fps or _USUAL_FPS, 1), 60)
    try:
        webm = _webm(_ahead(pictures()), fps, round(8 * _BYTES * fps / expected))
    except (av.FFmpegError, UnknownCodecError) as error:
        raise BadInput(f"this PyAV cannot encode it as VP9 ({one_line(error)})") from error
    layout = {"tiles": tiles, "width": tile[0], "height": tile[1]}
    return webm, layout | {"first": frames.start, "frames": count, "fps": fps, "full_error": _FULL_ERROR}


def _frames(source: Source, protocol: Protocol, wanted: range, crop: Box | None) -> Iterator[Frame]:
    if wanted.start:
        source = replace(source, view=source.view.window(wanted.start, len(wanted)))
    may_end = wanted.start > 0
    try:
        for frame in islice(decode(source.fetched(), protocol.array_range), len(wanted)):
            may_end = True
            yield frame._replace(pixels=cropped(frame.pixels, crop))
    except BadInput:
        # A rollout that stops early may end before the stretch, and damage may lie beyond what was scored.
        if not may_end:
            raise


def _tile_size(width: int, height: int, pixels: float) -> Size:
    """Tiny frames are enlarged, or the halved colour planes would smear them."""
    fitting = sqrt(pixels / (width * height))
    scale = min(fitting, max(int(sqrt(_LEAST_TILE_PIXELS / (width * height))), 1))
    return max(2 * round(scale * width / 2), 2), max(2 * round(scale * height / 2), 2)


def _resized(pixels: np.ndarray, size: Size, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    if pixels.shape[1::-1] == size:
        return np.ascontiguousarray(pixels)
    return cv2.resize(np.ascontiguousarray(pixels), size, interpolation=interpolation)


def _picture(
    tiles: Sequence[Sequence[str | None]],
    size: Size,
    real: np.ndarray | None,
    generated: Sequence[np.ndarray | None],
) -> np.ndarray:
    """A generation that has ended leaves its tile black."""
    found = {} if real is None else {"real": _resized(real, size, cv2.INTER_AREA)}
    for number, pixels in enumerate(generated):
        if pixels is not None:
            found[str(number)] = _resized(pixels, size, cv2.INTER_AREA)
        if pixels is not None and real is not None:
            error = _resized(cv2.absdiff(real, pixels), size, cv2.INTER_AREA)
            found[f"error {number}"] = cv2.applyColorMap(cv2.transform(error, _TO_LEVEL), _INFERNO)
    black = np.zeros((size[1], size[0], 3), np.uint8)
    return np.vstack([np.hstack([found.get(tile or "", black) for tile in row]) for row in tiles])


def _ahead(pictures: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Makes the next few while these are encoded, which takes as long."""
    with ThreadPoolExecutor(1) as maker:
        coming = maker.submit(list, islice(pictures, 4))
        while made := coming.result():
            coming = maker.submit(list, islice(pictures, 4))
            yield from made


def _webm(pictures: Iterable[np.ndarray], fps: float, bit_rate: int) -> bytes:
    """VP9, which Chromium and Firefox decode themselves; for H.264 they may depend on the system."""
    pictures = iter(pictures)
    first = next(pictures)
    height, width, _ = first.shape
    options = {
        "deadline": "realtime",
        "cpu-used": "8",
        "b": str(bit_rate),
        "g": "50",
        "lag-in-frames": "0",
        **_QUALITY,
    }
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="webm", container_options={"fflags": "+bitexact"}) as container:
        stream: Any = container.add_stream("libvpx-vp9", Fraction(fps).limit_denominator(1001), options)
        stream.width, stream.height, stream.thread_count, stream.pix_fmt = width, height, 1, "yuv420p"
        # What OpenCV converts to. Untagged, each browser would guess.
        stream.codec_context.colorspace, stream.codec_context.color_range = _BT601, _LIMITED_RANGE
        for pixels in chain([first], pictures):
            planes: Any = cv2.cvtColor(pixels, cv2.COLOR_RGB2YUV_I420)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
    return buffer.getvalue()
