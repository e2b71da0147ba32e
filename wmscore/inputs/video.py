"""A clip as the protocol sees it: so many frames of such a size, read a few at a time."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, suppress
from itertools import chain, islice, repeat
from typing import Any, NamedTuple, TypeVar

import numpy as np

# Python 3.11's own holds one lock for all instances, so threads would decode in turn, or wait on each other.
from propcache import cached_property

from wmscore.errors import BadInput
from wmscore.inputs.frames import Frame
from wmscore.inputs.sources import Source
from wmscore.inputs.views import Box, cropped
from wmscore.protocol import Protocol

T = TypeVar("T")

MAX_FRAMES = 100_000
# A clip under this size is decoded once and kept. A longer one is decoded again for each pass.
_KEPT_BYTES = 128 << 20


class Header(NamedTuple):
    """The file's own frames, upright, cropped, and in the shape that a player gives them."""

    height: int
    width: int
    fps: float | None
    # The codec, and its quality where the file states that.
    codec: str
    # What its tags say of its colours.
    colours: str | None = None


class Clip:
    """Nothing is read until it is asked for, and whatever is wrong with the file raises BadInput then."""

    # True where every frame is the same, so that one frame's features serve for all.
    still = False
    _first: np.ndarray | None = None

    def __init__(
        self,
        source: Source,
        protocol: Protocol,
        reference: "Clip | None" = None,
        heartbeat: Callable[[], None] = lambda: None,
    ) -> None:
        """With a `reference`, it takes that one's length and size."""
        self.source = source
        self._reference = reference
        self.protocol = protocol
        self._heartbeat = heartbeat
        self.remembered: dict[Hashable, Any] = {}

    def once(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(clip, *arguments)`, shared among metrics; on a reference, among checkpoints too."""
        if (function, arguments) not in self.remembered:
            self.remembered[function, arguments] = function(self, *arguments)
        return self.remembered[function, arguments]

    @cached_property
    def header(self) -> Header:
        with self._decoded() as frames:
            return self._header_from(next(frames, None))

    def _header_from(self, first: Frame | None) -> Header:
        if first is None:
            raise BadInput("it has no frames")
        if self._window is None:
            self._check_length(first.claimed_length)
        self._first = self.cropped(first)
        height, width, _ = self._first.shape
        # Encoders round a pixel's shape, as they must the frame's sides.
        width = max(round(width * first.pixel_aspect), 1) if abs(first.pixel_aspect - 1) > 0.01 else width
        return Header(height, width, first.fps, first.codec, first.colours)

    @property
    def size(self) -> tuple[int, int]:
        """Height and width of the frames that are scored."""
        if self._reference:
            return self._reference.size
        return self.protocol.size or self.first_frame().shape[:2]

    @cached_property
    def length(self) -> int:
        if self._window is not None:
            return self._window
        return sum(1 for _ in self._read()) if self._kept is None else len(self._kept)

    @cached_property
    def full_length(self) -> int:
        """The frames of its source, whatever the window. Damage beyond the window ends the count."""
        if self._window is None:
            return self.length
        count = 0
        with suppress(BadInput), self._decoded() as frames:
            for _ in islice(frames, MAX_FRAMES):
                self._heartbeat()
                count += 1
        return count

    def chunks(self, count: int) -> Iterator[np.ndarray]:
        """Arrays of (count, H, W, 3) RGB uint8, the last maybe shorter. Do not write to them."""
        frames = self.frames()
        for start in range(0, self.length, count):
            self._heartbeat()
            yield np.stack(list(islice(frames, count))) if self._kept is None else self._kept[start:][:count]

    def frames(self) -> Iterator[np.ndarray]:
        for frame in self._read() if self._kept is None else self._kept:
            self._heartbeat()
            yield frame

    def companion(self, source: Source) -> "Clip":
        """Another clip of this one's length and size, such as its mask."""
        return Clip(source, self.protocol, self, self._heartbeat)

    def preload(self) -> None:
        """Decodes a short clip ahead of its use."""
        _ = self._kept

    def validate(self) -> None:
        for _ in self.frames():
            pass

    def check_same_scene(self) -> None:
        """Fails unless it shows what the clip does whose length and size it takes."""
        from wmscore.inputs.grids import look_alike

        assert self._reference is not None
        every = max(self.length // 4, 1)
        pairs = zip(*(islice(clip.frames(), 0, None, every) for clip in (self, self._reference)), strict=True)
        if not all(look_alike(own, theirs) for own, theirs in pairs):
            raise BadInput(
                f"the truth in it is another clip than in {self._reference.source.uri}; "
                "check --tiles, and that --layout tells the samples apart"
            )

    @property
    def _window(self) -> int | None:
        return self._reference.length if self._reference else self.protocol.window

    @cached_property
    def _kept(self) -> np.ndarray | None:
        held = None if isinstance(self, Frozen) else self.source.frames
        if held is not None and held.shape[1:3] == self.size and not self.protocol.crop:
            return held[: self._window] if len(held) >= (self._window or 1) else None
        # Reading begins first, since it tells the size: a second look would have to seek again.
        first = next(rest := self._read())
        room = _KEPT_BYTES // first.nbytes
        if (self._window or 0) > room:
            return None
        frames = [first, *islice(rest, room)]
        return np.stack(frames) if len(frames) <= room else None

    def _decoded(self) -> "closing[Any]":
        # Imported late, here and below: --help imports this module along with every metric.
        from wmscore.inputs.decoding import decode

        return closing(decode(self.source, self.protocol.array_range))

    def _read(self) -> Iterator[np.ndarray]:
        import cv2

        count = 0
        with self._decoded() as frames:
            for count, frame in enumerate(islice(frames, self._window), 1):
                self._heartbeat()
                self._check_length(count)
                if count == 1:
                    self.header = self._header_from(frame)
                    height, width = self.size
                pixels = np.ascontiguousarray(self.cropped(frame))
                fits = pixels.shape[:2] == (height, width)
                yield pixels if fits else cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
        if count < (self._window or 1):
            advice = f"; --window {count} scores that many of every clip" if count > 1 else ""
            if self.source.name.lower().endswith((".gif", ".webp", ".png")):
                advice += ". If all of its frames were repeated, it stores them as long frames; save a video"
            raise BadInput(f"it has {count} frames, and {self._window or 1} are needed{advice}")

    def first_frame(self) -> np.ndarray:
        """At the size that it is stored in."""
        _ = self.header  # which is read from that frame, and keeps it
        assert self._first is not None
        return self._first

    def cropped(self, frame: Frame) -> np.ndarray:
        return frame.pixels

    @staticmethod
    def _check_length(count: int) -> None:
        if count > MAX_FRAMES:
            raise BadInput(f"it has over {MAX_FRAMES:,} frames, which is the limit; set --window")


class Generation(Clip):
    def validate(self) -> None:
        try:
            super().validate()
        finally:
            # A grid explains a failure better than its length does.
            if "header" in vars(self):
                self.check_shape()

    def check_shape(self) -> None:
        """Fails where the frames are a grid of clips, which stretching would make one picture of."""
        from wmscore.inputs.grids import grid_problem

        if self._reference and (problem := grid_problem(self, self._reference)):
            raise BadInput(problem)

    @property
    def crop(self) -> Box | None:
        return self.protocol.crop

    def cropped(self, frame: Frame) -> np.ndarray:
        return cropped(frame.pixels, self.crop)


class Frozen(Clip):
    """The context, and then its last frame repeated: what a model that predicts no change would generate."""

    def __init__(self, reference: Clip) -> None:
        super().__init__(reference.source, reference.protocol, reference, reference._heartbeat)
        self._given = list(islice(reference.frames(), max(self.protocol.context, 1)))
        self.still = len(self._given) == 1

    def _read(self) -> Iterator[np.ndarray]:
        return islice(chain(self._given, repeat(self._given[-1])), self.length)
