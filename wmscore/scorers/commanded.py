"""A sample's commanded camera, laid onto the frames of a pair."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field, field_validator

from wmscore import Clip, Metric, Null, Options, Pair, Record
from wmscore.errors import BadInput
from wmscore.inputs.intrinsics import Intrinsics
from wmscore.options import AlwaysInKey

if TYPE_CHECKING:
    from wmscore.rollout.command import Command
    from wmscore.storage import File

# The name of the note by which a record says that its poses could not be used.
POSE_ERROR = "pose_error"


class PoseOptions(Options):
    frames_per_step: Annotated[int | None, AlwaysInKey] = Field(
        None, ge=1, description="Video frames from one commanded pose to the next. Default: inferred."
    )


class CameraOptions(PoseOptions):
    intrinsics: Annotated[str | None, AlwaysInKey] = Field(
        None,
        description="FX,FY,CX,CY as fractions of the frame's width and height. Default: the pose file's, "
        "or minWM's.",
    )

    @field_validator("intrinsics", mode="before")
    @classmethod
    def _four_fractions(cls, value: object) -> str | None:
        return None if value is None else ",".join(map(str, Intrinsics.parse(str(value))))


@dataclass(frozen=True)
class Commanded:
    # One pose per scored frame.
    c2w: np.ndarray
    frames_per_step: int
    intrinsics: Intrinsics | None
    description: str


def read_command(pose: str | File, size: tuple[int, int] | None = None) -> Command:
    from wmscore.rollout.command import parse_pose_string
    from wmscore.rollout.pose_files import parse_pose_file

    if isinstance(pose, str):
        return parse_pose_string(pose)
    try:
        return parse_pose_file(pose.read(), size)
    except BadInput as error:
        raise BadInput(f"{pose.name}: {error}") from error


def commanded(pair: Pair) -> Commanded | Null | None:
    """None where the sample has no pose, and the reason where its pose cannot be used."""
    pose, stride = pair.sample.pose, pair.options.frames_per_step
    return None if pose is None else pair.generation.once(laid_onto, pair.reference, pose, stride)


def without_command(metric: Metric, fault: Null | None, advice: str = "") -> Record:
    notes = {POSE_ERROR: fault.reason} if fault else {}
    return Record(metric.unmeasured(fault or Null(f"no pose was given{advice}")).scores, notes=notes)


def camera_of(pair: Pair, command: Commanded) -> tuple[Intrinsics, dict[str, str]]:
    """The intrinsics, and a note where they had to be assumed."""
    from wmscore.rollout.command import assumed_intrinsics

    if pair.sample.intrinsics:
        return pair.sample.intrinsics, {}
    if pair.options.intrinsics:
        return Intrinsics.parse(pair.options.intrinsics), {}
    if command.intrinsics:
        return command.intrinsics, {}
    intrinsics, note = assumed_intrinsics(pair.generation.header.width, pair.generation.header.height)
    return intrinsics, {"intrinsics": note}


def laid_onto(
    generation: Clip, reference: Clip | None, pose: str | File, frames_per_step: int | None
) -> Commanded | Null:
    n_frames = generation.length
    size = (reference.header.width, reference.header.height) if reference else None
    try:
        command = read_command(pose, size)
    except BadInput as error:
        return Null(str(error))
    stride = _stride(generation, reference, command, frames_per_step)
    if isinstance(stride, Null):
        return stride
    description = (
        f"{len(command.c2w)} poses, frames_per_step {stride}" if len(command.c2w) > 1 else "a fixed camera"
    )
    if (spanned := (len(command.c2w) - 1) * stride + 1) > n_frames:
        description += f", cut from {spanned} frames to the first {n_frames}"
    return Commanded(command.at_frames(n_frames, stride), stride, command.intrinsics, description)


def _stride(generation: Clip, reference: Clip | None, command: Command, stated: int | None) -> int | Null:
    """Poses must span the whole file of the generation or of the reference, although a window is scored."""
    n_frames, n_poses = generation.length, len(command.c2w)
    if n_poses == 1 or (command.one_per_frame and n_poses >= n_frames):
        return 1
    misfits = []
    for clip in filter(None, (generation, reference)):
        length = clip.full_length
        try:
            return command.stride(length, stated)
        except BadInput as error:
            misfits.append(str(error))
    return Null(misfits[0], own_fault=reference is None)
