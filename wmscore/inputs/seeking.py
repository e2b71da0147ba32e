"""Finding a frame of a video by its number or its time, without decoding the frames before it.

A frame's number is its place among the frames that are shown, so uneven timestamps, reordered frames and
edit lists cannot shift it. A keyframe's is the count of packets before it, plus those after it that show
earlier.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import av

# No codec holds a frame back for longer than this many others.
_REORDERING = 17


class CannotSeek(Exception):
    """The file must be decoded from its start."""


class Keyframe(NamedTuple):
    # What to seek to.
    timestamp: int
    # How many packets with a frame to show come before it.
    packets: int


class Index(NamedTuple):
    keyframes: list[Keyframe]
    frames: int
    bytes: int


class Place(NamedTuple):
    """Decoding from `keyframe` gives the frame at `pts`."""

    keyframe: int
    pts: int


def packets_from(container: av.container.InputContainer, video: av.VideoStream) -> Iterator[av.Packet]:
    return (packet for packet in container.demux(video) if packet.size)


def _has_table(container: av.container.InputContainer, video: av.VideoStream) -> bool:
    """Whether its header lists every packet. A fragmented MP4's does not."""
    return "mov" in container.format.name and video.frames > 0


def index_of(container: av.container.InputContainer, video: av.VideoStream) -> Index:
    """An MP4 lists its packets in its header. Any other file is read through, without decoding."""
    rows: Iterator[tuple[int | None, bool, bool, int]]
    if _has_table(container, video):
        rows = ((e.timestamp, e.is_keyframe, e.is_discard, e.size) for e in video.index_entries)
    else:
        rows = ((p.pts, p.is_keyframe, p.is_discard, p.size) for p in packets_from(container, video))
    keyframes, frames, size = [], 0, 0
    for timestamp, is_keyframe, is_hidden, length in rows:
        if is_keyframe and timestamp is not None:
            keyframes.append(Keyframe(timestamp, frames))
        frames += not is_hidden
        size += length
    return Index(keyframes, frames, size)


class Seeker:
    def __init__(
        self, container: av.container.InputContainer, video: av.VideoStream, index: Index, first: av.Packet
    ) -> None:
        self._container, self._video, self._keyframes = container, video, index.keyframes
        self._length, self._by_dts = index.frames, _has_table(container, video)
        # An MP4's table has decoding times, and FFmpeg seeks by presentation times.
        self._delay = (first.pts or 0) - (first.dts or 0) if self._by_dts else 0

    def seek(self, keyframe: int) -> Iterator[av.Packet]:
        """The packets from that keyframe on."""
        wanted = self._keyframes[keyframe].timestamp
        for target in (wanted + self._delay, wanted):
            self._container.seek(target, stream=self._video)
            packets = self._container.demux(self._video)
            for packet in packets:
                own = packet.dts if self._by_dts else packet.pts
                if packet.is_keyframe and own == wanted:
                    return chain([packet], packets)
                if packet.is_keyframe and own is not None and own > wanted:
                    break
        raise CannotSeek("the keyframe is not where the index says")

    def _times(self, keyframe: int, count: int) -> tuple[int, list[int]]:
        """A keyframe's number, and the times of the frames from it on: `count` of them, unless it ends."""
        times: list[int] = []
        first = None
        for packet in self.seek(keyframe):
            if not packet.size or len(times) > count + 2 * _REORDERING:
                break
            if packet.pts is None:
                raise CannotSeek("a packet has no time")
            first = packet.pts if first is None else first
            times += [] if packet.is_discard else [packet.pts]
        if first is None or len(set(times)) < len(times):
            raise CannotSeek("the times do not tell the frames apart")
        earlier = bisect_left(times := sorted(times), first)
        return self._keyframes[keyframe].packets + earlier, times[earlier:][:count]

    def place_of(self, number: int) -> Place | None:
        """None beyond the last frame."""
        for keyframe in reversed(range(bisect_right(self._keyframes, number, key=lambda k: k.packets))):
            first, times = self._times(keyframe, number - self._keyframes[keyframe].packets + 1)
            if first <= number:
                return Place(keyframe, times[number - first]) if number - first < len(times) else None
        raise CannotSeek("no keyframe comes before it")

    def number_at(self, pts: float) -> int:
        """Of the first frame that shows at that time or later."""
        ends = [*(keyframe.packets for keyframe in self._keyframes[1:]), self._length]
        for keyframe in reversed(
            range(max(bisect_right(self._keyframes, pts, key=lambda k: k.timestamp), 1))
        ):
            first, times = self._times(
                keyframe, ends[keyframe] - self._keyframes[keyframe].packets + _REORDERING
            )
            if not keyframe or (times and times[0] <= pts):
                return first + bisect_left(times, pts)
        raise CannotSeek("it has no keyframe")
