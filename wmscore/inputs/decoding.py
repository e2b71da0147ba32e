"""Files to RGB uint8 frames, one at a time, at their own size."""

import math
import zipfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import IO, NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from wmscore.errors import BadInput
from wmscore.inputs.codecs import LOSSLESS, codec_of
from wmscore.inputs.sources import ARRAY_SUFFIXES, IMAGE_SUFFIXES, Source
from wmscore.schema import NPY_HEADER_LOCK
from wmscore.storage import File

MAX_PIXELS = 4096 * 4096

_OPTIONS = {
    # Other demuxers, playlists for example, would open whatever the file names.
    "format_whitelist": "mov,matroska,avi,gif,png_pipe,jpeg_pipe",
    "max_pixels": str(MAX_PIXELS),
}
_LFS_POINTER = b"version https://git-lfs"


class Frame(NamedTuple):
    pixels: np.ndarray
    fps: float | None = None
    # What the header claims. Good enough to refuse a huge file, and for nothing else.
    claimed_length: int = 0
    codec: str = LOSSLESS


def decode(source: Source, array_range: tuple[float, float] | None = None) -> Generator[Frame, None, None]:
    if source.frames is not None:
        yield from map(Frame, source.frames)
        return
    for file in source.files:
        if file.size == 0:
            raise BadInput(f"{file.name} is empty")
        with file.open() as stream:
            if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise BadInput(f"{file.name} is a Git LFS pointer, not the clip; run `git lfs pull`")
            stream.seek(0)
            if file.suffix in ARRAY_SUFFIXES:
                yield from _array_frames(file, stream, array_range)
            elif file.suffix in IMAGE_SUFFIXES:
                for frame in _video_frames(file, stream):
                    yield frame._replace(fps=None, claimed_length=len(source.files))
            else:
                yield from _video_frames(file, stream)


def _check_size(file: File, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BadInput(f"{file.name} has frames of {width}×{height}; the limit is 4096×4096 pixels")


def _video_frames(file: File, stream: IO[bytes]) -> Iterator[Frame]:
    count = 0
    try:
        with av.open(stream, "r", options=_OPTIONS, metadata_errors="ignore") as container:
            covers = av.stream.Disposition.attached_pic
            video = next((s for s in container.streams.video if not s.disposition & covers), None)
            if video is None or video.codec_context is None:
                raise BadInput(f"{file.name} has no video track that can be decoded")
            _check_size(file, video.width, video.height)
            if not video.width:  # FFmpeg does not tell the size of a picture that it has refused
                raise BadInput(
                    f"{file.name} is damaged, or its frames are above the limit of 4096×4096 pixels"
                )
            video.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            # Actors already fill the cores, and frame threads lose the flag that marks damage.
            video.codec_context.thread_count = 1
            fps = float(video.average_rate) if video.average_rate else None
            converter, codec = VideoReformatter(), None
            for packet in container.demux(video):
                codec = codec or codec_of(video, packet)
                for frame in packet.decode():
                    if frame.is_corrupt:
                        raise BadInput(f"{file.name} is damaged at frame {count}")
                    yield Frame(_upright_rgb(frame, converter), fps, video.frames, codec)
                    count += 1
    except av.FFmpegError as error:
        where = f"is truncated or damaged after frame {count - 1}" if count else "cannot be decoded"
        raise BadInput(f"{file.name} {where} ({error.strerror})") from error


def _upright_rgb(frame: av.VideoFrame, converter: VideoReformatter) -> np.ndarray:
    # FFmpeg spreads colour over pixels differently from 10 bits than from 8, by several levels at edges.
    shallow = (
        frame.reformat(format="yuv420p", threads=1) if frame.format.name.startswith("yuv420p1") else frame
    )
    rgb = converter.reformat(shallow, format="rgb24", interpolation=Interpolation.BILINEAR, threads=1)
    return np.rot90(rgb.to_ndarray(), round(frame.rotation / 90))


def _array_frames(file: File, stream: IO[bytes], value_range: tuple[float, float] | None) -> Iterator[Frame]:
    """Reads frame by frame: `np.load` would take the whole clip into memory."""
    try:
        with ExitStack() as stack:
            if file.suffix == ".npz":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(_clip_member(file, archive)))
            shape, transposed, dtype = _array_header(stream)
            if not _is_clip(shape) or dtype.kind not in "uif":
                raise BadInput(f"{file.name} holds {dtype} {shape}; expected (T,H,W,3) or (T,3,H,W)")
            channels_first = len(shape) == 4 and shape[3] not in (1, 3, 4)
            _check_size(file, *(shape[3:1:-1] if channels_first else shape[2:0:-1]))
            step = shape if transposed else (1, *shape[1:])
            for _ in range(shape[0] // max(step[0], 1)):
                content = stream.read(math.prod(step) * dtype.itemsize)
                for pixels in np.frombuffer(content, dtype).reshape(step, order="F" if transposed else "C"):
                    frame = pixels.transpose(1, 2, 0) if channels_first else pixels
                    yield Frame(rgb_levels(file.name, frame, value_range), None, shape[0])
    except BadInput:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise BadInput(f"{file.name} is truncated or damaged ({error})") from error


def _array_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    is_short = np.lib.format.read_magic(stream) == (1, 0)
    with NPY_HEADER_LOCK:
        return (np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0)(
            stream
        )


def _is_clip(shape: tuple[int, ...]) -> bool:
    coloured = len(shape) == 4 and bool({shape[1], shape[3]} & {1, 3, 4})
    return (coloured or (len(shape) == 3 and min(shape[1:]) > 4)) and min(shape[1:]) > 0


def _clip_member(file: File, archive: zipfile.ZipFile) -> str:
    shapes = {name: _array_header(archive.open(name))[0] for name in archive.namelist()}
    clips = [name for name, shape in shapes.items() if _is_clip(shape)]
    clips = [name for name in clips if len(shapes[name]) == 4] or clips
    if len(clips) != 1:
        raise BadInput(f"{file.name} must hold one array of frames, and holds {shapes}")
    return clips[0]


def rgb_levels(name: str, pixels: np.ndarray, value_range: tuple[float, float] | None) -> np.ndarray:
    """One grey, RGB or RGBA frame of any dtype as RGB uint8."""
    if pixels.dtype != np.uint8:
        if value_range is None:
            raise BadInput(f"{name} holds {pixels.dtype}; state its range, such as --array-range 0,1")
        low, high = value_range
        share = np.subtract(pixels, low, dtype=np.float32)
        share /= high - low
        # Decoders overshoot a little. Far outside, or NaN, the stated range is wrong.
        if not (share.min() > -0.5 and share.max() < 1.5):
            raise BadInput(
                f"{name} has values from {pixels.min()} to {pixels.max()}, not {low:g} to {high:g}"
            )
        pixels = np.rint(np.multiply(share.clip(0, 1, share), 255, share), share).astype(np.uint8)
    grey = pixels.ndim == 2 or pixels.shape[2] == 1
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if grey else pixels[..., :3]
