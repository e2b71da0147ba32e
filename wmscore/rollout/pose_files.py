"""Pose files, told apart by their content."""

import io
import json
import re
import struct
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np
from natsort import natsorted

from wmscore.errors import BadInput
from wmscore.inputs.intrinsics import Intrinsics
from wmscore.inputs.npz import read_npz
from wmscore.rollout.command import MINWM_STEPS, Command, StepSizes
from wmscore.rollout.conventions import OPENGL, W2C
from wmscore.rollout.pose_arrays import command_of, from_array, from_named, roles
from wmscore.rollout.pose_text import from_colmap, from_text

_MINWM_IMAGE = (1920, 1080)
# A robot's camera that stays within this many metres only trembles, which no picture would show.
_TREMBLE = 0.01
# COLMAP's images.bin: an image's id, its pose, and its camera's id; and the size of one of its points.
_COLMAP_IMAGE, _COLMAP_POINT_BYTES = struct.Struct("<I7dI"), 24


def parse_pose_file(
    content: bytes, size: tuple[int, int] | None = None, sizes: StepSizes = MINWM_STEPS, aspect: float = 1.0
) -> Command:
    """The command in a file of any supported format.

    `size` is the (width, height) of the video that an `episode_meta.npz` belongs to. Without it the
    principal point is taken to be the frame's centre. `aspect` is the view's width over its height, for a
    file that gives only a horizontal field of view.
    """
    try:
        if content.startswith(b"\x93NUMPY"):
            return from_array(np.load(io.BytesIO(content)))
        if content.startswith(b"PK"):
            return _archive(content, size, sizes)
        if content[4:8] == bytes(4):
            return _colmap_binary(content)
        text = content.decode("utf-8-sig")
        uncommented = re.sub(r'("(?:\\.|[^"\\\r\n])*")|#[^\r\n]*', r"\1", text)
        if uncommented.lstrip().startswith(("{", "[")):
            return _json(json.loads(uncommented), sizes, aspect)
        return from_text(text, sizes)
    except BadInput:
        raise
    except UnicodeDecodeError:
        raise BadInput("the pose file is neither UTF-8 text nor a NumPy file") from None
    except Exception as error:  # NumPy and zipfile each fail in many ways on a damaged file
        raise BadInput(f"cannot read the pose file: {error}") from error


def _archive(content: bytes, size: tuple[int, int] | None, sizes: StepSizes) -> Command:
    members = zipfile.ZipFile(io.BytesIO(content)).namelist()
    if any(member.endswith(".pkl") for member in members):
        raise BadInput("PyTorch's files hold pickles, which are never loaded; save the poses with NumPy")
    names = [member.removesuffix(".npy") for member in members]
    if "camera_extrinsic" in names:
        return _episode(read_npz(content, ("camera_extrinsic", "camera_intrinsic")), size)
    # Depth maps and the like stay unread.
    wanted = roles(names).values()
    return from_named(dict.fromkeys(names) | (read_npz(content, wanted) if wanted else {}), sizes)


def _episode(archive: dict[str, np.ndarray], size: tuple[int, int] | None) -> Command:
    intrinsics = None
    if "camera_intrinsic" in archive:
        matrix = archive["camera_intrinsic"].reshape(-1, 3, 3)[0]
        width, height = size or 2 * matrix[:2, 2]
        intrinsics = Intrinsics.from_matrix(matrix, width, height)
    command = from_array(archive["camera_extrinsic"]).read_as(W2C.direction)
    if np.ptp(command.c2w[:, :3, 3], axis=0).max() < _TREMBLE:
        command.c2w[:, :3, 3] = command.c2w[0, :3, 3]
    return replace(command, intrinsics=intrinsics, one_per_frame=True)


def _colmap_binary(content: bytes) -> Command:
    names, rows, at = [], [], 8
    for _ in range(int.from_bytes(content[:8], "little")):
        rows.append(_COLMAP_IMAGE.unpack_from(content, at)[1:8])
        end = content.index(0, at + _COLMAP_IMAGE.size)
        names.append(content[at + _COLMAP_IMAGE.size : end].decode())
        at = end + 9 + _COLMAP_POINT_BYTES * struct.unpack_from("<Q", content, end + 1)[0]
    if at != len(content):
        raise BadInput("expected COLMAP's images.bin, whole")
    return from_colmap(names, np.array(rows))


def _json(document: Any, sizes: StepSizes, aspect: float) -> Command:
    if isinstance(document, list):
        return from_array(document)
    if isinstance(document.get("frames"), list):
        return _transforms(document, aspect)
    return _minwm(document) if any(map(str.isdigit, document)) else from_named(document, sizes)


def _minwm(document: dict[str, Any]) -> Command:
    entries = [document.get(str(step)) for step in range(len(document.keys() - {"_metadata"}))]
    for step, entry in enumerate(entries):
        if not isinstance(entry, dict) or "extrinsic" not in entry:
            raise BadInput(f'expected keys "0", "1", …, each with an "extrinsic"; "{step}" has none')
    matrix = document["0"].get("K")
    intrinsics = None if matrix is None else _minwm_intrinsics(np.array(matrix, float))
    return command_of([entry["extrinsic"] for entry in entries if entry], intrinsics=intrinsics)


def _minwm_intrinsics(matrix: np.ndarray) -> Intrinsics:
    """By the principal point, unless that is a calibrated one of minWM's own frame."""
    if matrix.shape != (3, 3):
        raise BadInput(f"expected K as a 3×3 matrix; got the shape {matrix.shape}")
    centre = matrix[:2, 2]
    # Models' frames have sides that are multiples of 8.
    if (centre % 4).any() and np.abs(centre / _MINWM_IMAGE - 0.5).max() < 0.06:
        return Intrinsics.from_matrix(matrix, *_MINWM_IMAGE)
    return Intrinsics.of_unknown_frame(matrix[0, 0], matrix[1, 1], *centre)


def _transforms(document: dict[str, Any], aspect: float) -> Command:
    """NeRF's and nerfstudio's transforms.json, whose frames come in any order."""
    frames = natsorted(document["frames"], key=lambda frame: frame.get("file_path", ""))
    if not frames or not all("transform_matrix" in frame for frame in frames):
        raise BadInput('expected a "transform_matrix" in each of "frames"')
    camera, intrinsics = document | frames[0], None
    if {"fl_x", "w", "h"} <= camera.keys():
        width, height, fx = camera["w"], camera["h"], camera["fl_x"]
        cx, cy = camera.get("cx", width / 2), camera.get("cy", height / 2)
        intrinsics = Intrinsics.checked(fx / width, camera.get("fl_y", fx) / height, cx / width, cy / height)
    elif "camera_angle_x" in camera:
        fx = 0.5 / np.tan(camera["camera_angle_x"] / 2)
        fy = 0.5 / np.tan(camera["camera_angle_y"] / 2) if "camera_angle_y" in camera else fx * aspect
        intrinsics = Intrinsics.checked(fx, fy, 0.5, 0.5)
    return command_of([frame["transform_matrix"] for frame in frames], OPENGL, intrinsics=intrinsics)
