"""A clip as the protocol sees it: so many frames of such a size, read a few at a time."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, suppress
from functools import cached_property
from itertools import chain, islice, repeat
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from wmscore.errors import BadInput
from wmscore.inputs.sources import Source
from wmscore.protocol import Protocol

if TYPE_CHECKING:
    from wmscore.inputs.decoding import Frame

T = TypeVar("T")

MAX_FRAMES = 100_000
# A clip under this size is decoded once and kept. A longer one is decoded again for each pass.
_KEPT_BYTES = 128 << 20
_SIDE_BY_SIDE_RATIO = 1.8


class Header(NamedTuple):
    """The file's own frames, upright and cropped."""

    height: int
    width: int
    fps: float | None
    # The codec, and its quality where the file states that.
    codec: str


class Clip:
    """Nothing is read until it is asked for, and whatever is wrong with the file raises BadInput then."""

    # True where every frame is the same, so that one frame's features serve for all.
    still = False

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
        self._protocol = protocol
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
            first = next(frames, None)
        if first is None:
            raise BadInput("it has no frames")
        if self._window is None:
            self._check_length(first.claimed_length)
        height, width, _ = self._cropped(first).shape
        return Header(height, width, first.fps, first.codec)

    @property
    def size(self) -> tuple[int, int]:
        """Height and width of the frames that are scored."""
        if self._reference:
            return self._reference.size
        return self._protocol.size or (self.header.height, self.header.width)

    @cached_property
    def length(self) -> int:
        if self._window is not None:
            return self._window
        return sum(1 for _ in self._read()) if self._kept is None else len(self._kept)

    @cached_property
    def full_length(self) -> int:
        """The frames in the file, whatever the window. Damage beyond the window ends the count."""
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
        return Clip(source, self._protocol, self, self._heartbeat)

    def preload(self) -> None:
        """Decodes a short clip ahead of its use."""
        _ = self._kept

    def validate(self) -> None:
        for _ in self.frames():
            pass

    @property
    def _window(self) -> int | None:
        return self._reference.length if self._reference else self._protocol.window

    @cached_property
    def _kept(self) -> np.ndarray | None:
        held = None if isinstance(self, Frozen) else self.source.frames
        if held is not None and held.shape[1:3] == self.size and not self._protocol.crop:
            return held[: self._window] if len(held) >= (self._window or 1) else None
        room = _KEPT_BYTES // (3 * self.size[0] * self.size[1])
        if (self._window or 0) > room:
            return None
        frames = list(islice(self._read(), room + 1))
        return np.stack(frames) if len(frames) <= room else None

    def _decoded(self) -> "closing[Any]":
        # Imported late, here and below: --help imports this module along with every metric.
        from wmscore.inputs.decoding import decode

        return closing(decode(self.source, self._protocol.array_range))

    def _read(self) -> Iterator[np.ndarray]:
        import cv2

        height, width = self.size
        count = 0
        with self._decoded() as frames:
            for count, frame in enumerate(islice(frames, self._window), 1):
                self._heartbeat()
                self._check_length(count)
                pixels = np.ascontiguousarray(self._cropped(frame))
                fits = pixels.shape[:2] == (height, width)
                yield pixels if fits else cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
        if count < (self._window or 1):
            raise BadInput(f"it has {count} frames, and {self._window or 1} are needed")

    def _cropped(self, frame: "Frame") -> np.ndarray:
        return frame.pixels

    @staticmethod
    def _check_length(count: int) -> None:
        if count > MAX_FRAMES:
            raise BadInput(f"it has over {MAX_FRAMES:,} frames, which is the limit; set --window")


class Generation(Clip):
    def validate(self) -> None:
        if self._reference:
            own, theirs = self.header, self._reference.header
            shapes = (theirs.width / theirs.height, self.size[1] / self.size[0])
            ratios = [own.width / own.height / shape for shape in shapes]
            if all(max(ratio, 1 / ratio) >= _SIDE_BY_SIDE_RATIO for ratio in ratios):
                raise BadInput(
                    f"it is {own.width}×{own.height} and the reference {theirs.width}×{theirs.height}: "
                    "probably clips side by side; --crop 0.5,0,0.5,1 keeps the right half"
                )
        super().validate()

    def _cropped(self, frame: "Frame") -> np.ndarray:
        left, top, width, height = self._protocol.crop or (0, 0, 1, 1)
        rows, columns, _ = frame.pixels.shape
        y, x = min(round(top * rows), rows - 1), min(round(left * columns), columns - 1)
        return frame.pixels[y : y + max(round(height * rows), 1), x : x + max(round(width * columns), 1)]


class Frozen(Clip):
    """The context, and then its last frame repeated: what a model that predicts no change would generate."""

    def __init__(self, reference: Clip) -> None:
        super().__init__(reference.source, reference._protocol, reference, reference._heartbeat)
        self._given = list(islice(reference.frames(), max(self._protocol.context, 1)))
        self.still = len(self._given) == 1

    def _read(self) -> Iterator[np.ndarray]:
        return islice(chain(self._given, repeat(self._given[-1])), self.length)
