"""A pair's intrinsics, tracks and recovered path, which the rollout metrics share."""

from __future__ import annotations

import base64
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from wmscore import Clip, Options, Pair, storage
from wmscore.inputs.intrinsics import Intrinsics
from wmscore.inputs.views import Box
from wmscore.scorers.commanded import Commanded, PoseOptions
from wmscore.scorers.framing import WHOLE, crop_of, part_of_view, view_aspect

if TYPE_CHECKING:
    from wmscore.rollout.calibration import Calibrated
    from wmscore.rollout.odometry import Odometry
    from wmscore.rollout.tracking import Tracks

# The name of the array of a record's (T,4,4) recovered poses. They are NaN where the camera was lost.
RECOVERED_POSES = "recovered_poses"

_EMBEDDED = "data:image/png;base64,"
_MASK_SIZE = (320, 180)
# Less than this share of the frame is not worth a note.
_NOTED_OVERLAY = 0.025


class CameraOptions(PoseOptions):
    intrinsics: str | None = Field(
        None,
        description="FX,FY,CX,CY as fractions of the frame's width and height. Default: the pose file's, "
        "or estimated.",
    )

    @field_validator("intrinsics", mode="before")
    @classmethod
    def _four_fractions(cls, value: object) -> str | None:
        return None if value is None else ",".join(map(str, Intrinsics.parse(str(value))))


class OverlayOptions(Options):
    overlay_mask: str | None = Field(
        None,
        description="A picture of the generation's frame that is white where the tracker must not look. "
        "What stays fixed on the screen is left out anyway.",
    )

    @field_validator("overlay_mask", mode="before")
    @classmethod
    def _embedded(cls, value: object) -> str | None:
        """The option holds the picture, so that it enters the records' keys and reaches every worker."""
        if value is None or str(value).startswith(_EMBEDDED):
            return None if value is None else str(value)
        import cv2

        file = storage.find(storage.resolve(str(value)))
        content = np.frombuffer(file.read() if file else b"", np.uint8)
        picture = cv2.imdecode(content, cv2.IMREAD_UNCHANGED) if len(content) else None
        if picture is None:
            raise ValueError(f"there is no picture, such as a PNG file, at {value}")
        planes = np.atleast_3d(picture)
        # A mask is white on black, or drawn on a transparent layer.
        is_layer = planes.shape[2] == 4 and np.ptp(planes[..., 3]) > 0
        levels = planes[..., 3] if is_layer else planes[..., :3].max(axis=2)
        covered = (
            cv2.resize(
                (levels > levels.max() / 2).astype(np.float32), _MASK_SIZE, interpolation=cv2.INTER_AREA
            )
            > 0
        )
        if not 0 < covered.mean() < 0.75:
            raise ValueError(f"{value} covers {covered.mean():.0%} of the frame; white is what is left out")
        return (
            _EMBEDDED + base64.b64encode(cv2.imencode(".png", covered.astype(np.uint8))[1].tobytes()).decode()
        )


class TrackerOptions(OverlayOptions, CameraOptions):
    pass


class Camera(NamedTuple):
    """Of the scored frames."""

    intrinsics: Intrinsics
    # The part of the view that they show.
    box: Box
    # The sentence that says what was assumed, where no intrinsics were given.
    assumption: str | None


class Recovered(NamedTuple):
    odometry: Odometry
    # Of the whole view, where they were estimated.
    estimated: Intrinsics | None
    notes: dict[str, str]


def camera_of(pair: Pair, command: Commanded | None) -> Camera:
    from wmscore.rollout.command import assumed_intrinsics

    stated = Intrinsics.parse(pair.options.intrinsics) if pair.options.intrinsics else None
    given = pair.sample.intrinsics or stated or (command.command.intrinsics if command else None)
    box = part_of_view(pair.generation, pair.reference, given)
    if given:
        return Camera(given.cropped(*box), box, None)
    assumed, sentence = assumed_intrinsics(view_aspect(pair.generation, pair.reference), 1)
    return Camera(assumed.cropped(*box), box, sentence)


def tracks_of(clip: Clip, overlay_mask: str | None) -> tuple[Tracks, float]:
    """The scene's tracks, and the share of the frame that was left out."""
    import cv2

    from wmscore.rollout.overlay import scene_tracks

    if overlay_mask is None:
        return scene_tracks(clip.frames())
    content = np.frombuffer(base64.b64decode(overlay_mask.removeprefix(_EMBEDDED)), np.uint8)
    left, top, width, height = np.multiply(crop_of(clip), _MASK_SIZE * 2).astype(int)
    mask = cv2.imdecode(content, cv2.IMREAD_GRAYSCALE)[top : top + height + 1, left : left + width + 1]
    return scene_tracks(clip.frames(), mask)


def tracks_since(clip: Clip, overlay_mask: str | None, start: int) -> Tracks:
    return clip.once(tracks_of, overlay_mask)[0].since(start)


def _solved(clip: Clip, overlay_mask: str | None, camera: Camera, start: int) -> Calibrated:
    from wmscore.rollout.calibration import Calibrated, calibrate
    from wmscore.rollout.odometry import solve

    tracks = tracks_since(clip, overlay_mask, start)
    if camera.assumption:
        return calibrate(tracks, camera.intrinsics)
    return Calibrated(solve(tracks, camera.intrinsics), None)


def recovered(pair: Pair, command: Commanded | None, start: int = 0) -> Recovered:
    """The path from the frame `start` on."""
    camera, mask, notes = camera_of(pair, command), pair.options.overlay_mask, {}
    odometry, estimated = pair.generation.once(_solved, mask, camera, start)
    if estimated:
        left, top, width, height = camera.box
        estimated = estimated.cropped(-left / width, -top / height, 1 / width, 1 / height)
        notes["intrinsics"] = f"estimated from the clip ({estimated})"
    elif camera.assumption:
        notes["intrinsics"] = f"the clip does not show its focal length, so {camera.assumption}"
    if crop_of(pair.generation) != WHOLE:
        notes["crop"] = "taken as " + (
            "the camera's whole view" if camera.box == WHOLE else "a part of the view"
        )
    if (covered := pair.generation.once(tracks_of, mask)[1]) > _NOTED_OVERLAY:
        notes["overlay"] = f"the tracker left out {covered:.0%} of the frame, as fixed on the screen"
    return Recovered(odometry, estimated, notes)


def where_placed(values: np.ndarray, odometry: Odometry) -> np.ndarray:
    """Values per frame, with NaN in the frames to which the camera was not followed."""
    from wmscore.rollout.odometry import LOST

    values = values.astype(float)
    values[1:][odometry.stretch == LOST] = np.nan
    return values
