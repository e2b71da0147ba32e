"""The arguments of `Evaluator.update` as the samples and clips that a sweep would find in files."""

import io
import os
from collections.abc import Iterator, Mapping
from typing import Any

import cv2
import numpy as np

from wmscore import storage
from wmscore.errors import BadInput, Refused
from wmscore.inputs.arrays import channel_axes, rgb_levels
from wmscore.inputs.intrinsics import Intrinsics
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import Source, pose_at
from wmscore.metrics.arguments import as_array
from wmscore.storage import File

Range = tuple[float, float] | None

_LAYOUTS = "a clip (T, H, W, 3), (T, 3, H, W) or (3, T, H, W), or a batch of them"


def pairs_of(
    generated: Any, given: Mapping[str, Any], value_range: Range
) -> Iterator[tuple[Sample, Source, bool]]:
    """Each clip's sample, whose id is empty if none was given; its generation; and whether that is finite."""
    if (axes := _count_axes(generated)) not in (4, 5):
        raise Refused(f"generated must be {_LAYOUTS}, and has {axes} axes")
    count = len(generated) if axes == 5 else None
    columns = {
        name: _per_clip(name, value, count) for name, value in {"generated": generated, **given}.items()
    }
    for values in zip(*columns.values(), strict=True):
        row = {name: value for name, value in zip(columns, values, strict=True) if value is not None}
        frames = _channels_last("generated", row["generated"])
        # A model that diverged fails this clip, as it would in a sweep, and does not stop its training.
        finite = frames.dtype.kind != "f" or bool(np.isfinite(frames).all())
        if not finite and value_range:
            clip = Source.of(_array_file("generated", frames))
        else:
            clip = _clip("generated", frames, value_range)
        yield _sample(row, value_range), clip, finite


def _count_axes(value: Any) -> int:
    if isinstance(value, list | tuple):
        return 1 + _count_axes(value[0]) if value else 1
    return value.ndim if hasattr(value, "ndim") else np.ndim(value)


def _per_clip(name: str, value: Any, count: int | None) -> list[Any]:
    """`count` is None for a lone clip. One word or number stands for every clip of a batch."""
    if _count_axes(value) == 0:
        return [value] * (1 if count is None else count)
    if count is None:
        return [value[0] if len(value) == 1 and _count_axes(value) in (1, 5) else value]
    if len(value) != count:
        raise Refused(
            f"{name} must have an entry for each of the {count} generated clips, and has {len(value)}"
        )
    return list(value)


def _text(value: Any) -> str | None:
    return None if value is None else str(value.item() if hasattr(value, "item") else value)


def _sample(row: Mapping[str, Any], value_range: Range) -> Sample:
    real, mask, pose, meta = (row.get(name) for name in ("real", "masks", "poses", "episode_metas"))
    if isinstance(pose, str | os.PathLike):
        pose = pose_at(os.fspath(pose))
    elif pose is not None:
        pose = _array_file("pose", as_array("poses", pose, "T, 4, 4"))
    if meta is not None and (meta := storage.find(storage.resolve(meta))) is None:
        raise Refused(f"there is no file at {row['episode_metas']}")
    # The files may be gone by the time that the results are computed.
    pose = File.in_memory(pose.name, pose.read()) if isinstance(pose, File) else pose
    intrinsics = row.get("intrinsics")
    if intrinsics is not None and not isinstance(intrinsics, str):
        intrinsics = ",".join(map(str, as_array("intrinsics", intrinsics, "4,").tolist()))
    return Sample(
        id=_text(row.get("ids")) or "",
        episode=_text(row.get("episodes")) or "",
        episode_assumed=not _text(row.get("episodes")),
        dataset=_text(row.get("datasets")),
        video=None if real is None else _clip("real", _channels_last("real", real), value_range),
        mask=None if mask is None else _mask(mask),
        pose=pose,
        intrinsics=Intrinsics.parse(intrinsics) if intrinsics else None,
        prompt=_text(row.get("prompts")),
        meta=meta and File.in_memory(meta.name, meta.read()),
    )


def _channels_last(name: str, clip: Any) -> np.ndarray:
    if isinstance(clip, list | tuple):
        clip = [as_array(name, frame, "...") for frame in clip]
    frames = as_array(name, clip, "...")
    if frames.ndim != 4:
        raise Refused(
            f"{name} must be {_LAYOUTS}, like the other arguments, and a clip of it is {frames.shape}"
        )
    axes = channel_axes(frames.shape)
    if len(axes) > 1:
        raise Refused(
            f"in {name}, either of the first axes of {frames.shape} could be the channels; put them last"
        )
    if not axes:
        raise Refused(f"{name} must be {_LAYOUTS}, and a clip of it is {frames.shape}")
    return np.moveaxis(frames, axes[0], -1)


def _clip(name: str, frames: np.ndarray, value_range: Range) -> Source:
    if frames.dtype != np.uint8 and value_range is None:
        raise Refused(f"{name} holds {frames.dtype}; give its range, such as Evaluator(array_range=(-1, 1))")
    if frames.dtype == np.uint8 and frames.shape[3] == 3 and frames.flags.c_contiguous:
        return Source.in_memory(name, frames)
    levels = np.empty((*frames.shape[:3], 3), np.uint8)
    try:
        for frame, pixels in zip(levels, frames, strict=True):
            rgb = rgb_levels(name, pixels, value_range)
            # OpenCV interleaves planes several times as fast as NumPy.
            frame[:] = rgb if rgb.flags.c_contiguous else cv2.merge(list(np.moveaxis(rgb, -1, 0)))
    except BadInput as error:
        raise Refused(f"{error}; check array_range") from error
    return Source.in_memory(name, levels)


def _mask(mask: Any) -> Source:
    frames = _channels_last(
        "masks", as_array("masks", mask, "...")[..., None] if _count_axes(mask) == 3 else mask
    )
    levels = frames if frames.max() > 1 else (frames > 0.5) * 255
    return _clip("mask", levels.astype(np.uint8), None)


def _array_file(name: str, array: np.ndarray) -> File:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array))
    return File.in_memory(f"{name}.npy", buffer.getvalue())
