"""Pose files, told apart by their content: minWM JSON, RealEstate10K, TUM, arrays and WM4VLA metadata."""

import io
import json
import zipfile
import zlib
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from wmscore.camera.command import Command, Intrinsics, parse_pose_string, poses_from
from wmscore.errors import BadInput

_MINWM_IMAGE = (1920, 1080)
_TUM_COLUMNS, _REALESTATE_COLUMNS = 8, 19


def parse_pose_file(content: bytes, size: tuple[int, int] | None = None) -> Command:
    """The command in a file of any supported format.

    `size` is the (width, height) of the video that an `episode_meta.npz` belongs to. Without it the
    principal point is taken to be the frame's centre.
    """
    try:
        if content.startswith(b"\x93NUMPY"):
            return Command(_rigid(np.load(io.BytesIO(content))))
        if content.startswith(b"PK"):
            with np.load(io.BytesIO(content)) as archive:
                return _episode(archive, size)
        text = content.decode("utf-8-sig").strip()
        return _json(json.loads(text)) if text.startswith(("{", "[")) else _table(text)
    except BadInput:
        raise
    except UnicodeDecodeError:
        raise BadInput("the pose file is neither UTF-8 text nor a NumPy file") from None
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise BadInput(f"cannot read the pose file: {error}") from error


def _rigid(matrices: Any) -> np.ndarray:
    """Checked (N,4,4) poses, rid of the rounding that text leaves in a rotation."""
    poses = np.asarray(matrices, dtype=np.float64)
    if poses.ndim != 3 or poses.shape[1:] not in ((4, 4), (3, 4)) or len(poses) == 0:
        raise BadInput(f"expected poses of the shape (T,4,4); got {poses.shape}")
    rotations = np.nan_to_num(poses[:, :3, :3])
    valid = np.isfinite(poses).all(axis=(1, 2)) & (np.linalg.det(rotations) > 0)
    valid &= np.abs(rotations @ rotations.mT - np.eye(3)).max(axis=(1, 2)) < 0.02
    valid &= (np.abs(poses[:, 3:] - (0, 0, 0, 1)) < 1e-3).all(axis=(1, 2))
    if not valid.all():
        raise BadInput(f"pose {valid.argmin()} is not a rotation and a translation, [R t] over [0 0 0 1]")
    return poses_from(Rotation.from_matrix(rotations).as_matrix(), poses[:, :3, 3])


def _episode(archive: np.lib.npyio.NpzFile, size: tuple[int, int] | None) -> Command:
    if "camera_extrinsic" not in archive:
        raise BadInput(f"expected camera_extrinsic in the npz file; it holds {', '.join(archive.files)}")
    w2c = archive["camera_extrinsic"]
    intrinsics = None
    if "camera_intrinsic" in archive:
        matrix = archive["camera_intrinsic"].reshape(-1, 3, 3)[0]
        width, height = size or 2 * matrix[:2, 2]
        intrinsics = Intrinsics.from_matrix(matrix, width, height)
    c2w = np.linalg.inv(_rigid(w2c[None] if w2c.ndim == 2 else w2c))
    return Command(c2w, intrinsics, one_per_frame=True)


def _json(document: Any) -> Command:
    if isinstance(document, list):
        return Command(_rigid(document))
    entries = [document.get(str(step)) for step in range(len(document.keys() - {"_metadata"}))]
    for step, entry in enumerate(entries or [None]):
        if not isinstance(entry, dict) or "extrinsic" not in entry:
            raise BadInput(f'expected keys "0", "1", …, each with an "extrinsic"; "{step}" has none')
    matrix = entries[0].get("K")
    intrinsics = None if matrix is None else Intrinsics.from_matrix(np.array(matrix, float), *_MINWM_IMAGE)
    return Command(_rigid([entry["extrinsic"] for entry in entries]), intrinsics)


def _table(text: str) -> Command:
    lines = {n: kept for n, line in enumerate(text.splitlines(), 1) if (kept := line.split("#")[0].strip())}
    if not lines:
        raise BadInput("the pose file is empty")
    first = min(lines)
    if lines[first][0].isalpha():
        # A pose string when it stands alone; otherwise RealEstate10K's URL, or column names.
        heading = lines.pop(first)
        if not lines:
            return parse_pose_string(heading)
    rows: list[list[float]] = []
    for number, line in lines.items():
        try:
            rows.append([float(cell) for cell in line.replace(",", " ").split()])
        except ValueError:
            rows.append([])
        if len(rows[-1]) not in (_TUM_COLUMNS, _REALESTATE_COLUMNS) or len(rows[-1]) != len(rows[0]):
            raise BadInput(
                f"line {number} of the pose file: expected {_TUM_COLUMNS} numbers on every line (TUM) or "
                f"{_REALESTATE_COLUMNS} (RealEstate10K); got {line[:60]!r}"
            )
    table = np.array(rows)
    if table.shape[1] == _TUM_COLUMNS:
        if not np.allclose(np.linalg.norm(table[:, 4:], axis=1), 1, atol=0.02):
            raise BadInput("expected each TUM line to end in a unit quaternion: time x y z qx qy qz qw")
        return Command(_rigid(poses_from(Rotation.from_quat(table[:, 4:]).as_matrix(), table[:, 1:4])))
    return Command(np.linalg.inv(_rigid(table[:, 7:].reshape(-1, 3, 4))), Intrinsics.checked(*table[0, 1:5]))
