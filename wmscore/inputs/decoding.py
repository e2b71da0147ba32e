"""A source's frames as RGB uint8, one at a time, at their own size."""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import IO

from wmscore.errors import BadInput
from wmscore.inputs import containers
from wmscore.inputs.arrays import array_frames
from wmscore.inputs.frames import Frame
from wmscore.inputs.pictures import picture_frames
from wmscore.inputs.sources import ARRAY_SUFFIXES, HEAD_BYTES, IMAGE_SUFFIXES, Source, is_animation
from wmscore.inputs.views import View, cropped
from wmscore.storage import File

Range = tuple[float, float] | None

_LFS_POINTER = b"version https://git-lfs"
_FFMPEGS_PICTURES = (".png", ".jpg", ".jpeg")


def decode(source: Source, array_range: Range = None) -> Generator[Frame, None, None]:
    """The frames of its view."""
    if source.problem:
        raise BadInput(source.problem)
    view, count = source.view, 0
    with closing(_spanned(source, array_range)) as frames:
        for frame in islice(frames, view.frames):
            count += 1
            yield frame._replace(
                pixels=cropped(frame.pixels, view.box),
                fps=frame.fps / view.stride if frame.fps and view.timed else None,
                claimed_length=view.frames or 0 if view.is_excerpt else frame.claimed_length // view.stride,
            )
    if view.is_excerpt and count < ((view.exact and view.frames) or 1):
        start = f"{view.seconds[0]:g} s" if view.seconds and not view.start else f"frame {view.start}"
        wanted = f", and {view.frames} are asked for" if view.frames else ""
        raise BadInput(f"{source.name} has {count} frames from {start} on{wanted}")


def _spanned(source: Source, array_range: Range) -> Generator[Frame, None, None]:
    if source.frames is not None:
        yield from map(Frame, source.frames)
    elif len(source.files) == 1:
        yield from _frames_of(source.files[0], source.view, array_range)
    else:
        span, size = source.view.span(source.name, None), None
        for file in source.files[span.start : span.stop : span.step]:
            frame, *more = islice(_frames_of(file, View(), array_range), 2)
            if more or frame.pixels.shape != (size := size or frame.pixels.shape):
                raise BadInput(f"{file.name} is not one picture of the size of its folder's other frames")
            yield frame._replace(fps=None, claimed_length=len(source.files))


def _frames_of(file: File, view: View, array_range: Range) -> Iterator[Frame]:
    if file.size == 0:
        raise BadInput(f"{file.name} is empty")
    with file.open(in_part=view.is_excerpt) as stream:
        if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise BadInput(f"{file.name} is a Git LFS pointer, not the clip; run `git lfs pull`")
        stream.seek(0)
        if file.suffix in ARRAY_SUFFIXES:
            yield from array_frames(file, stream, view, array_range)
        elif file.suffix not in IMAGE_SUFFIXES:
            yield from containers.video_frames(file, stream, view)
        elif file.suffix in _FFMPEGS_PICTURES and not _animates(stream):
            yield from (frame._replace(fps=None) for frame in containers.video_frames(file, stream, view))
        else:
            yield from picture_frames(file.name, stream, view)


def _animates(stream: IO[bytes]) -> bool:
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    return is_animation(head)


def _index(source: Source) -> containers.Index | None:
    """Of a video whose packets are its frames."""
    file = source.files[0]
    is_video = file.suffix not in {*ARRAY_SUFFIXES, *IMAGE_SUFFIXES, ".gif", ".avi"}
    return containers.index(file) if is_video and source.frames is None else None


def count_frames(source: Source, array_range: Range = None) -> int:
    """From its header where that can be trusted; 0 for a file that cannot be read."""
    with suppress(BadInput):
        if not (source.view.is_excerpt or source.view.stride > 1) and (index := _index(source)):
            return index.frames
        return sum(1 for _ in decode(source, array_range))
    return 0


def bits_per_pixel(source: Source) -> float:
    """Of its whole files, whatever the view, and by the length that their header claims."""
    with closing(_spanned(source, None)) as frames:
        first = next(frames)
    length = first.claimed_length or count_frames(Source(source.uri, source.files))
    return 8 * sum(file.size for file in source.files) / (first.pixels.size / 3 * max(length, 1))
