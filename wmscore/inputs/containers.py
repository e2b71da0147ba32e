"""Videos, GIFs, PNGs and JPEGs, through FFmpeg."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain, repeat
from typing import IO

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from wmscore.errors import BadInput
from wmscore.inputs.animations import repeats_of
from wmscore.inputs.codecs import codec_of, colours_of
from wmscore.inputs.frames import MAX_PIXELS, Frame, check_size
from wmscore.inputs.seeking import CannotSeek, Index, Seeker, index_of, packets_from
from wmscore.inputs.truncation import is_truncated
from wmscore.inputs.views import View
from wmscore.storage import File

_OPTIONS = {
    # Other demuxers, playlists for example, would open whatever the file names.
    "format_whitelist": "mov,matroska,avi,gif,png_pipe,jpeg_pipe",
    "max_pixels": str(MAX_PIXELS),
}
# With these, a packet is a frame, and its time can be trusted. Other files are decoded from their start.
_SEEKABLE_FORMATS = ("mov", "matroska")
_SEEKABLE_CODECS = ("h264", "hevc", "av1", "vp9", "mpeg4", "mjpeg", "prores", "ffv1", "png")

Opened = tuple[av.container.InputContainer, av.VideoStream]


@contextmanager
def _opened(file: File, stream: IO[bytes]) -> Iterator[Opened]:
    stream.seek(0)
    with av.open(stream, "r", options=_OPTIONS, metadata_errors="ignore") as container:
        covers = av.stream.Disposition.attached_pic
        video = next((s for s in container.streams.video if not s.disposition & covers), None)
        if video is None or video.codec_context is None:
            raise BadInput(f"{file.name} has no video track that can be decoded")
        check_size(file.name, video.width, video.height)
        if not video.width:  # FFmpeg does not tell the size of a picture that it has refused
            raise BadInput(f"{file.name} is damaged, or its frames are above the limit of 4096×4096 pixels")
        video.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        # Actors already fill the cores, and frame threads lose the flag that marks damage.
        video.codec_context.thread_count = 1
        yield container, video


def _check_whole(file: File, stream: IO[bytes]) -> None:
    if is_truncated(stream):
        raise BadInput(f"{file.name} is truncated, and cannot be decoded; copy or write it again")


@lru_cache(16)
def _remembered_index(file: File) -> Index:
    return read_index(file)


def read_index(file: File) -> Index:
    try:
        with file.open(in_part=True) as stream:
            _check_whole(file, stream)
            with _opened(file, stream) as opened:
                return index_of(*opened)
    except av.FFmpegError as error:
        raise BadInput(f"{file.name} cannot be decoded ({error.strerror})") from error


def index(file: File) -> Index:
    """Kept for files that hold many clips, but never with a file's bytes."""
    return _remembered_index(file) if file.content is None else read_index(file)


def video_frames(file: File, stream: IO[bytes], view: View) -> Iterator[Frame]:
    """The frames from the view's start, at its stride."""
    if view.start or view.seconds:
        with suppress(CannotSeek):
            yield from _frames(file, stream, view, index(file))
            return
    else:
        _check_whole(file, stream)
    yield from _frames(file, stream, view, None)


def _frames(file: File, stream: IO[bytes], view: View, index: Index | None) -> Iterator[Frame]:
    number = -1
    try:
        with _opened(file, stream) as (container, video):
            fps, repeats = float(video.average_rate) if video.average_rate else None, list[int]()
            if container.format.name == "gif":
                with file.open() as again, _opened(file, again) as gif:
                    repeats, fps = repeats_of([10 * (p.duration or 0) for p in packets_from(*gif)], fps)
            packets = container.demux(video)
            opening = next(packets)
            length = (
                sum(repeats) or video.frames or round((container.duration or 0) / av.time_base * (fps or 0))
            )
            traits = Frame(np.empty(0), fps, length, codec_of(video, opening))
            if index:
                span, frames = _sought(container, video, Seeker(container, video, index, opening), view)
            else:
                span = view.span(file.name, fps)
                decoded = (frame for packet in chain([opening], packets) for frame in packet.decode())
                frames = enumerate(chain.from_iterable(map(repeat, decoded, chain(repeats, repeat(1)))))
            display = None
            for number, frame in frames:
                if number >= span.stop:
                    return
                if frame.is_corrupt:
                    raise BadInput(f"{file.name} is damaged at frame {number}")
                if number in span:
                    display = display or _Display(frame, video, traits)
                    yield display(frame)
    except av.FFmpegError as error:
        where = f"is truncated or damaged after frame {number}" if number >= 0 else "cannot be decoded"
        raise BadInput(f"{file.name} {where} ({error.strerror})") from error


def _sought(
    container: av.container.InputContainer, video: av.VideoStream, seeker: Seeker, view: View
) -> tuple[range, Iterator[tuple[int, av.VideoFrame]]]:
    """The numbers of the view's frames, and the numbered frames from its first on."""
    codec, rate, tick = video.codec_context.codec.canonical_name, video.average_rate, video.time_base
    if not (
        container.format.name.startswith(_SEEKABLE_FORMATS) and codec in _SEEKABLE_CODECS and rate and tick
    ):
        raise CannotSeek("its times cannot be trusted")
    # A time stands for the frame that is nearest to it.
    span = view.span_by(
        lambda seconds: seeker.number_at((video.start_time or 0) + (seconds - 0.5 / rate) / tick)
    )
    if (place := seeker.place_of(span.start)) is None:
        return span, iter(())
    packets = seeker.seek(place.keyframe)

    def frames() -> Iterator[av.VideoFrame]:
        for packet in packets:
            if codec == "h264":
                # On the way there, only the frames that others are predicted from are needed.
                is_before = packet.pts is not None and packet.pts < place.pts
                video.codec_context.skip_frame = "NONREF" if is_before else "DEFAULT"
            yield from (f for f in packet.decode() if f.is_corrupt or (f.pts or 0) >= place.pts)

    return span, enumerate(frames(), span.start)


class _Display:
    """Turns a stream's frames into upright RGB, as its first frame's tags say."""

    def __init__(self, first: av.VideoFrame, video: av.VideoStream, traits: Frame) -> None:
        self._converter = VideoReformatter()
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        # A stored pixel (x, y) shows at (a x + c y, b x + d y).
        self._transposed = abs(b) > abs(a)
        across, down = (c, b) if self._transposed else (a, d)
        self._flips = slice(None, None, -1 if down < 0 else 1), slice(None, None, -1 if across < 0 else 1)
        aspect = float(video.sample_aspect_ratio or 1) ** (-1 if self._transposed else 1)
        self._traits = traits._replace(pixel_aspect=aspect, colours=colours_of(first))

    def __call__(self, frame: av.VideoFrame) -> Frame:
        # FFmpeg spreads colour over pixels differently from 10 bits than from 8, by several levels at edges.
        if frame.format.name.startswith("yuv420p1"):
            frame = frame.reformat(format="yuv420p", threads=1)
        rgb = self._converter.reformat(frame, format="rgb24", interpolation=Interpolation.BILINEAR, threads=1)
        pixels = rgb.to_ndarray().swapaxes(0, 1) if self._transposed else rgb.to_ndarray()
        return self._traits._replace(pixels=pixels[self._flips])
