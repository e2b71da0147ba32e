"""Pose files, told apart by their content: minWM JSON, RealEstate10K, TUM, arrays and WM4VLA metadata."""

import io
import json
import re
from itertools import dropwhile
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from wmscore.errors import BadInput
from wmscore.inputs.intrinsics import Intrinsics
from wmscore.inputs.npz import read_npz
from wmscore.rollout.command import Command, parse_pose_string, poses_from

_MINWM_IMAGE = (1920, 1080)
_TUM_COLUMNS, _REALESTATE_COLUMNS = 8, 19
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# A spreadsheet's error in the first cell must not hide its row.
_COMMENT = re.compile(r"#(?!N/A|[A-Z]+[!?]|DIV/0).*")
_TUM_NAMES = ["x", "y", "z", "qx", "qy", "qz", "qw"]
# A robot's camera that stays within this many metres only trembles, which no picture would show.
_TREMBLE = 0.01


def parse_pose_file(content: bytes, size: tuple[int, int] | None = None) -> Command:
    """The command in a file of any supported format.

    `size` is the (width, height) of the video that an `episode_meta.npz` belongs to. Without it the
    principal point is taken to be the frame's centre.
    """
    try:
        if content.startswith(b"\x93NUMPY"):
            return Command(_rigid(np.load(io.BytesIO(content))))
        if content.startswith(b"PK"):
            return _episode(
                read_npz(content, ("camera_extrinsic", "camera_intrinsic"), "camera_extrinsic"), size
            )
        text = content.decode("utf-8-sig")
        return _json(json.loads(text)) if text.lstrip().startswith(("{", "[")) else _text(text)
    except BadInput:
        raise
    except UnicodeDecodeError:
        raise BadInput("the pose file is neither UTF-8 text nor a NumPy file") from None
    except Exception as error:  # NumPy and zipfile each fail in many ways on a damaged file
        raise BadInput(f"cannot read the pose file: {error}") from error


def _rigid(matrices: Any) -> np.ndarray:
    """Checked (N,4,4) poses, rid of the rounding that text leaves in a rotation."""
    poses = np.asarray(matrices, dtype=np.float64)
    if poses.ndim != 3 or poses.shape[1:] not in ((4, 4), (3, 4)) or len(poses) == 0:
        raise BadInput(f"expected poses of the shape (T,4,4); got {poses.shape}")
    valid = np.abs(poses).max(axis=(1, 2)) < 1e12
    rotations = np.where(valid[:, None, None], poses[:, :3, :3], 0)
    valid &= np.linalg.det(rotations) > 0
    valid &= np.abs(rotations @ rotations.swapaxes(1, 2) - np.eye(3)).max(axis=(1, 2)) < 0.02
    valid &= (np.abs(poses[:, 3:] - (0, 0, 0, 1)) < 1e-3).all(axis=(1, 2))
    if not valid.all():
        raise BadInput(f"pose {valid.argmin()} is not a rotation and a translation, [R t] over [0 0 0 1]")
    return poses_from(Rotation.from_matrix(rotations).as_matrix(), poses[:, :3, 3])


def _episode(archive: dict[str, np.ndarray], size: tuple[int, int] | None) -> Command:
    w2c = archive["camera_extrinsic"]
    intrinsics = None
    if "camera_intrinsic" in archive:
        matrix = archive["camera_intrinsic"].reshape(-1, 3, 3)[0]
        width, height = size or 2 * matrix[:2, 2]
        intrinsics = Intrinsics.from_matrix(matrix, width, height)
    c2w = np.linalg.inv(_rigid(w2c[None] if w2c.ndim == 2 else w2c))
    if np.ptp(c2w[:, :3, 3], axis=0).max() < _TREMBLE:
        c2w[:, :3, 3] = c2w[0, :3, 3]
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


def _cells(line: str) -> list[float | None]:
    """None stands for anything but a number."""
    return [float(cell) if _NUMBER.fullmatch(cell) else None for cell in re.findall(r'[^\s,;"]+', line)]


def _is_heading(line: str) -> bool:
    """RealEstate10K's URL, a title or column names; but not a row with a damaged cell."""
    cells = _cells(line)
    return 2 * cells.count(None) >= len(cells)


def _check_column_names(line: str) -> None:
    """Other tools put qw first, which would read as a valid and wrong rotation."""
    names = re.findall(r"\b(?:(q)|[tp])?_?([xyzw])\b", line.lower())
    if len(names) == len(_TUM_NAMES) and list(map("".join, names)) != _TUM_NAMES:
        raise BadInput(f"expected TUM's columns in the order time {' '.join(_TUM_NAMES)}; got {line[:60]!r}")


def _text(text: str) -> Command:
    lines = {}
    for number, line in enumerate(text.splitlines(), 1):
        kept = _COMMENT.sub("", line).strip(" \t,;")
        if _is_heading(kept):
            _check_column_names(line)
        if kept:
            lines[number] = kept
    if not lines:
        raise BadInput("the pose file is empty")
    rows = dict(dropwhile(lambda item: _is_heading(item[1]), lines.items()))
    if rows:
        return _table(rows)
    if len(lines) > 1:
        raise BadInput(f"expected one pose string, or rows of numbers; got {len(lines)} lines of text")
    return parse_pose_string(*lines.values())


def _table(lines: dict[int, str]) -> Command:
    rows = [_cells(line) for line in lines.values()]
    for (number, line), row in zip(lines.items(), rows, strict=True):
        if None in row or len(row) not in (_TUM_COLUMNS, _REALESTATE_COLUMNS) or len(row) != len(rows[0]):
            raise BadInput(
                f"line {number}: expected {_TUM_COLUMNS} numbers on every line (TUM) or "
                f"{_REALESTATE_COLUMNS} (RealEstate10K), with decimal points; got {line[:60]!r}"
            )
    table = np.array(rows)
    if table.shape[1] == _TUM_COLUMNS:
        if not np.allclose(np.linalg.norm(table[:, 4:], axis=1), 1, atol=0.02):
            raise BadInput("expected each TUM line to end in a unit quaternion: time x y z qx qy qz qw")
        return Command(_rigid(poses_from(Rotation.from_quat(table[:, 4:]).as_matrix(), table[:, 1:4])))
    return Command(np.linalg.inv(_rigid(table[:, 7:].reshape(-1, 3, 4))), Intrinsics.checked(*table[0, 1:5]))
