"""One row of a benchmark."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from wmscore.inputs.intrinsics import Intrinsics
from wmscore.inputs.sources import Source
from wmscore.inputs.states import States
from wmscore.schema import Identity
from wmscore.storage import File


@dataclass(frozen=True, kw_only=True)
class Sample(Identity):
    video: Source | None = None
    # Bright where the robot's arm is.
    mask: Source | None = None
    # The commanded camera: a pose string, or a pose file, which for WM4VLA is episode_meta.npz.
    pose: str | File | None = None
    intrinsics: Intrinsics | None = None
    # The text itself, or a caption.pickle; `captions.prompt_text` reads either.
    prompt: str | File | None = None
    # The robot's state: WM4VLA's episode_meta.npz, or some rows of another file.
    meta: File | States | None = None
    camera: str | None = None
    # Where it is a window, the frame of its episode at which it begins.
    start: int | None = None
    # Whether each generation's file holds its own truth, in the box of `video`, which is one of them.
    holds_truth: bool = False
    # Whether any checkpoint has several generations of a sample.
    has_seeds: bool = False
    # Why no generation of it can be scored, such as a missing reference.
    problem: str | None = None

    def has(self, fields: Iterable[str]) -> bool:
        return all(getattr(self, field) for field in fields)

    def window(self, start: int = 0, frames: int | None = None, stride: int = 1) -> Self:
        """Its frames from `start` on: that many, or as many as are left."""
        video, mask = (
            s and replace(s, view=s.view.window(start, frames, stride)) for s in (self.video, self.mask)
        )
        if not start and stride == 1:
            return replace(self, video=video, mask=mask)
        states = States(self.meta) if isinstance(self.meta, File) else self.meta
        # A commanded path is laid onto a whole clip, and would not fit a later part of it.
        return replace(self, video=video, mask=mask, meta=states and states.window(start, stride), pose=None)


def sample_named(fields: Mapping[str, str], folder: str, path: str) -> Sample:
    """The sample that a layout's fields name, within `folder`. Where they name none, the path does."""
    start = int(fields["start"]) if "start" in fields else None
    names = [fields.get(name) for name in ("embodiment", "dataset", "episode", "id", "camera")]
    if "id" in fields:
        names = [fields.get("dataset"), fields["id"], fields.get("camera")]
    whole = "/".join(filter(None, [folder, *names])) if any(names) else path
    episode = fields.get("episode") or fields.get("id")
    return Sample(
        id=whole if start is None else f"{whole}@{start}",
        episode="/".join(filter(None, [folder, episode])) if episode else whole,
        episode_assumed=not fields.keys() & {"episode", "camera", "start"},
        dataset=fields.get("dataset"),
        embodiment=fields.get("embodiment"),
        camera=fields.get("camera"),
        start=start,
    )


def files_in(value: object) -> tuple[File, ...]:
    """The files behind one field of a sample."""
    if isinstance(value, Source):
        return value.files
    if isinstance(value, States):
        return (value.file,)
    return (value,) if isinstance(value, File) else ()
