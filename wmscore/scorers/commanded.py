"""A sample's commanded camera, laid onto the frames of a pair."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, field_validator

from wmscore import Clip, Metric, Null, Options, Pair, Record
from wmscore.errors import BadInput
from wmscore.rollout.conventions import convention_words
from wmscore.scorers.diagnostic import last_given
from wmscore.scorers.framing import view_aspect

if TYPE_CHECKING:
    from wmscore.rollout.command import Command
    from wmscore.storage import File

# The name of the note by which a record says that its poses could not be used.
POSE_ERROR = "pose_error"


class PoseOptions(Options):
    frames_per_step: int | None = Field(
        None, ge=1, description="Video frames from one commanded pose to the next. Default: inferred."
    )
    spread_poses: bool = Field(
        False, description="Spread the poses evenly over the generated frames, whatever their number."
    )
    pose_convention: str | None = Field(
        None,
        description="How to read pose files: c2w or w2c, the axes opencv, opengl or ned, or both, as in "
        "w2c,opengl. Default: the format's own.",
    )
    step_length: float | None = Field(None, gt=0, description="The travel of one key's step. Default: 0.08.")
    step_degrees: float | None = Field(
        None, gt=0, lt=180, description="The turn of one key's step. Default: 3, and 1.5 for 0.1 of a mouse."
    )

    @field_validator("pose_convention")
    @classmethod
    def _known_words(cls, value: str | None) -> str | None:
        return None if value is None else ",".join(convention_words(value))


def pose_options(options: Any) -> PoseOptions:
    """That part of a metric's options, by which metrics share a command."""
    return PoseOptions(**{name: getattr(options, name) for name in PoseOptions.model_fields})


@dataclass(frozen=True)
class Commanded:
    command: Command
    stride: float
    # The frame of the command's first pose: 0, or the last that the model was given.
    first_frame: int
    n_frames: int

    @property
    def frames_per_step(self) -> int:
        return max(round(self.stride), 1)

    @property
    def description(self) -> str:
        n_poses = len(self.command.c2w)
        if n_poses == 1:
            return "a fixed camera"
        parts = [f"{n_poses} poses", f"frames_per_step {self.stride:.4g}"]
        if self.first_frame:
            parts.append(f"from frame {self.first_frame}")
        if self.command.convention:
            parts.append(f"read as {self.command.convention}")
        spanned = self.first_frame + round((n_poses - 1) * self.stride) + 1
        if spanned > self.n_frames + self.command.may_end_early:
            parts.append(f"cut from {spanned} frames to the first {self.n_frames}")
        return ", ".join(parts)

    def since(self, frame: int) -> np.ndarray:
        """The pose of each scored frame from this one on, relative to its own."""
        c2w = self.command.at_frames(self.n_frames - self.first_frame, self.stride)[
            frame - self.first_frame :
        ]
        return np.linalg.inv(c2w[0]) @ c2w

    def read_as(self, convention: str) -> Commanded:
        return replace(self, command=self.command.read_as(convention))


def read_command(
    pose: str | File, size: tuple[int, int] | None = None, options: Any = None, aspect: float = 1.0
) -> Command:
    from wmscore.rollout.command import STEP_LENGTH, StepSizes, parse_pose_string
    from wmscore.rollout.pose_files import parse_pose_file

    options = options or PoseOptions()
    sizes = StepSizes(options.step_length or STEP_LENGTH, options.step_degrees)
    if isinstance(pose, str):
        return parse_pose_string(pose, sizes)
    try:
        command = parse_pose_file(pose.read(), size, sizes, aspect)
    except BadInput as error:
        raise BadInput(f"{pose.name}: {error}") from error
    return command.read_as(options.pose_convention) if options.pose_convention else command


def commanded(pair: Pair) -> Commanded | Null | None:
    """None where the sample has no pose, and the reason where its pose cannot be used."""
    if pair.sample.pose is None:
        return None
    options, start = pose_options(pair.options), last_given(pair.generation, pair.context)
    return pair.generation.once(laid_onto, pair.reference, pair.sample.pose, options, start)


def without_command(metric: Metric, fault: Null | None) -> Record:
    notes = {POSE_ERROR: fault.reason} if fault else {}
    return Record(metric.unmeasured(fault or Null("no pose was given")).scores, notes=notes)


def laid_onto(
    generation: Clip, reference: Clip | None, pose: str | File, options: PoseOptions, start: int
) -> Commanded | Null:
    """Poses must span the file of the generation or of the reference, although a window is scored.

    They begin at frame 0, or else at `start`, the last frame that the model was given.
    """
    size = (reference.header.width, reference.header.height) if reference else None
    try:
        command = read_command(pose, size, options, view_aspect(generation, reference))
    except BadInput as error:
        return Null(str(error))
    n_frames, n_poses = generation.length, len(command.c2w)
    if n_poses == 1 or (command.one_per_frame and n_poses >= n_frames):
        return Commanded(command, 1, 0, n_frames)
    if options.spread_poses and n_frames > 1:
        return Commanded(command, (generation.full_length - 1 - start) / (n_poses - 1), start, n_frames)
    misfits = []
    for first in (0, start):
        for clip in filter(None, (generation, reference)):
            length = clip.full_length - first
            try:
                return Commanded(command, command.stride(length, options.frames_per_step), first, n_frames)
            except BadInput as error:
                misfits.append(str(error))
    return Null(misfits[0], own_fault=reference is None)
