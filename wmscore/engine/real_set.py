"""Real clips that are not the generations' pairs, for the distances between sets."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import median_high, mode
from typing import NamedTuple

from wmscore import storage
from wmscore.errors import BadInput, Refused, Unavailable
from wmscore.inputs.benchmarks import read_benchmark
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import Source
from wmscore.inputs.video import Clip, Generation
from wmscore.protocol import Protocol

# Keeps their ids apart from those of the samples.
ID_PREFIX = "(real set)/"
_PROBES = 9


class Shape(NamedTuple):
    length: int
    size: tuple[int, int]


def read_real_set(uri: str, layout: str | None = None) -> list[Sample]:
    """From anything that may be a benchmark. Only its videos and their groups count."""
    with storage.refusing():
        storage.find(uri, storage.BRIEF_PATIENCE_SECONDS)
        try:
            samples = read_benchmark(uri, layout).samples
        except Refused as error:
            raise Refused(f"--real-set cannot be read: {error}") from error
    clips = [
        replace(s, id=ID_PREFIX + s.id, mask=None, pose=None, intrinsics=None, prompt=None, meta=None)
        for s in samples
        if s.video or s.problem
    ]
    if len({(clip.dataset, clip.episode) for clip in clips if clip.video}) < 2:
        raise Refused(f"--real-set needs videos of two episodes or more, and {uri} has fewer")
    return clips


def shape_of(source: Source, protocol: Protocol, kind: type[Clip]) -> Shape | None:
    """As it is scored."""
    from wmscore.inputs.decoding import count_frames

    try:
        size = kind(source, protocol).size
        return Shape(protocol.window or count_frames(source, protocol.array_range), size)
    except (BadInput, Unavailable):  # it fails in its turn
        return None


def usual(shapes: Iterable[Shape | None]) -> Shape | None:
    found = [shape for shape in shapes if shape and shape.length]
    return Shape(median_high(s.length for s in found), mode(s.size for s in found)) if found else None


def usual_shape(sources: Sequence[Source], protocol: Protocol, kind: type[Clip] = Generation) -> Shape | None:
    """From a few of them."""
    some = sources[:: len(sources) // _PROBES + 1]
    return usual(storage.concurrently(lambda source: shape_of(source, protocol, kind), some))


def fitted(clips: Sequence[Sample], like: Shape | None, protocol: Protocol) -> tuple[list[Sample], list[str]]:
    """The clips cut to the generations' length, and remarks on how they still differ from those."""
    own = usual_shape([clip.video for clip in clips if clip.video], protocol, Clip) if like else None
    if not (own and like):
        return list(clips), []
    remarks = []
    if own.size != like.size:
        remarks.append(
            "The real set's frames are {}×{} and the generations' {}×{} (height × width), which moves the "
            "distances by itself. --size {}x{} scores both alike.".format(*own.size, *like.size, *like.size)
        )
    if own.length < like.length:
        remarks.append(
            f"The real set's clips have {own.length} frames and the generations {like.length}, which moves a "
            f"distance between whole clips by itself. Give --window {own.length}, or score segments."
        )

    def cut(video: Source) -> Source:
        # Where most are long enough, the few that are not fail and are left out.
        frames = min(video.view.frames or like.length, like.length)
        return video.seen(frames=frames, exact=own.length >= like.length)

    if protocol.window:
        return list(clips), remarks
    return [replace(clip, video=clip.video and cut(clip.video)) for clip in clips], remarks
