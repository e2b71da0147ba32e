"""One row of a benchmark."""

from collections.abc import Iterable
from dataclasses import dataclass

from wmscore.inputs.intrinsics import Intrinsics
from wmscore.inputs.sources import Source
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
    # WM4VLA's episode_meta.npz, with the robot's state.
    meta: File | None = None
    camera: str | None = None
    # Why no generation of it can be scored, such as a missing reference.
    problem: str | None = None

    def has(self, fields: Iterable[str]) -> bool:
        return all(getattr(self, field) for field in fields)


def files_in(value: object) -> tuple[File, ...]:
    """The files behind one field of a sample."""
    if isinstance(value, Source):
        return value.files
    return (value,) if isinstance(value, File) else ()
