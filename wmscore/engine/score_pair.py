"""A unit's clips, as an actor opens them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from wmscore.engine.plan import Task, Unit
from wmscore.errors import BadInput, Unavailable
from wmscore.inputs.video import Clip, Frozen, Generation
from wmscore.protocol import Protocol


class ReferenceFault(Exception):
    """No checkpoint is to blame."""


class UnitClips:
    """The reference is opened once; each task's clip is let go when its turn is over."""

    def __init__(self, unit: Unit, protocol: Protocol, heartbeat: Callable[[], None]) -> None:
        self.unit, self._protocol, self._heartbeat = unit, protocol, heartbeat
        self.memo: dict[str, Any] = {}
        self._reference: Clip | None = None

    def reference(self, prepare: Callable[[Clip], None]) -> Clip | None:
        if self._reference is None and self.unit.sample.video:
            try:
                source = self.unit.sample.video.fetched()
                clip = Clip(source, self._protocol, self._heartbeat)
                prepare(clip)
            except (BadInput, Unavailable) as error:
                raise ReferenceFault(f"the reference cannot be used: {error}") from error
            self._reference = clip
            self.unit = replace(self.unit, sample=replace(self.unit.sample, video=source))
        return self._reference

    def of(self, task: Task) -> Clip:
        if task.role == "generation" or self._reference is None:
            return Generation(task.source, self._protocol, self._reference, self._heartbeat)
        return Frozen(self._reference) if task.role == "frozen" else self._reference
