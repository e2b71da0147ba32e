"""One sample's files, trimmed to its window and checked, into the new benchmark."""

import io
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from wmscore import storage
from wmscore.errors import BadInput
from wmscore.inputs.encoding import h264
from wmscore.inputs.npz import read_npz
from wmscore.inputs.sources import Source
from wmscore.inputs.video import Clip
from wmscore.protocol import Protocol
from wmscore.storage import File

_METADATA = "episode_meta.npz"
_ALWAYS_PER_FRAME = ("ee_pose", "joint_angles", "gripper_openness")


def export(files: Mapping[str, File], window: range, folder: str) -> None:
    """Writes nothing unless all of the sample is sound. A window from frame 0 changes no file."""
    files = {name: file.fetched() for name, file in files.items()}
    contents = {name: file.read() for name, file in files.items()}
    clips = {name: Clip(Source.of(file), Protocol()) for name, file in files.items() if file.suffix == ".mp4"}
    for name, clip in clips.items():
        if clip.length < window.stop:
            raise BadInput(f"{name} has {clip.length} frames, and its window needs {window.stop}")
        if window.start:
            frames = islice(clip.frames(), window.start, window.stop)
            contents[name] = h264(frames, clip.header.fps or 15, crf=18, preset="medium")
            encoded = replace(files[name], content=contents[name], size=len(contents[name]))
            Clip(Source.of(encoded), Protocol(window=len(window))).validate()
    if _METADATA in files:
        trimmed = _trimmed_metadata(contents[_METADATA], clips["rgb.mp4"].length, window)
        contents[_METADATA] = trimmed if window.start else contents[_METADATA]
    for name, content in contents.items():
        storage.write(f"{folder}/{name}", content)


def _trimmed_metadata(content: bytes, length: int, window: range) -> bytes:
    try:
        arrays = read_npz(content)
    except BadInput as error:
        raise BadInput(f"{_METADATA}: {error}") from error
    for name, array in arrays.items():
        fixed = array.ndim == 0 or (name.startswith("camera_") and array.ndim < 3)
        # Actions may lie between frames, one fewer, and states may include the one after, one more.
        if not fixed and abs(surplus := len(array) - length) <= 1:
            arrays[name] = array[window.start : window.stop + surplus]
        elif name.startswith(_ALWAYS_PER_FRAME) or (name.startswith("camera_") and array.ndim == 3):
            raise BadInput(f"{_METADATA} has {name} of shape {array.shape} for a clip of {length} frames")
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()
