"""Poses as lines of text: a pose string, a table, or COLMAP's images.txt."""

import re
from collections.abc import Sequence
from itertools import dropwhile

import numpy as np
from natsort import index_natsorted
from scipy.spatial.transform import Rotation

from wmscore.errors import BadInput
from wmscore.rollout.command import Command, StepSizes, parse_pose_string
from wmscore.rollout.conventions import W2C
from wmscore.rollout.pose_arrays import LAYOUTS, ROW_LENGTHS, command_of, from_rows, matrices_of

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# A spreadsheet's error in the first cell must not hide its row.
_COMMENT = re.compile(r"#(?!N/A|(NULL|NUM|REF|VALUE|DIV/0)!|NAME\?).*")
_POSE_NAMES = ["x", "y", "z", "qx", "qy", "qz", "qw"]
_TIME_NAME = re.compile(r"ts?|.*(time|stamp|frame).*|i|id|idx|index")
_COLMAP_IMAGE = re.compile(rf"\d+\s+(?P<pose>({_NUMBER.pattern}\s+){{7}})\d+\s+(?P<name>.*\.[a-zA-Z]\w*)")


def _words(line: str) -> list[str]:
    return re.findall(r'[^\s,;"]+', line)


def _cells(line: str) -> list[float | None]:
    """None stands for anything but a number."""
    return [float(cell) if _NUMBER.fullmatch(cell) else None for cell in _words(line)]


def _is_heading(line: str) -> bool:
    """RealEstate10K's URL, a title or column names; but not a row with a damaged cell."""
    cells = _cells(line)
    return 2 * cells.count(None) >= len(cells)


def _named_columns(line: str, table: np.ndarray) -> np.ndarray | None:
    """The table in TUM's order, if the line is just its columns' names. Some tools put qw first."""
    words = _words(re.sub(r"\[.*?\]|\(.*?\)|#", " ", line.lower()))
    names = [re.sub(r"^(?:(q)|[tp]).*?([xyzw])$", r"\1\2", word) for word in words]
    if len(names) != table.shape[1] or any(names.count(name) != 1 for name in _POSE_NAMES):
        return None
    poses = table[:, [names.index(name) for name in _POSE_NAMES]]
    if len(names) == len(_POSE_NAMES):
        return poses
    time = next((index for index, name in enumerate(names) if _TIME_NAME.fullmatch(name)), None)
    if time is None:
        return None if line.lstrip().startswith("#") else np.c_[range(len(table)), poses]
    return np.c_[table[:, time], poses]


def from_colmap(names: Sequence[str], rows: np.ndarray) -> Command:
    """From rows of qw, qx, qy, qz, tx, ty, tz, which COLMAP keeps in no order."""
    order = index_natsorted(names)
    numbers = [re.findall(r"\d+", name.rpartition(".")[0]) for name in names]
    times = np.array([float(each[-1]) for each in numbers])[order] if all(numbers) else None
    return command_of(matrices_of(rows[order][:, [4, 5, 6, 1, 2, 3, 0]]), W2C, times=times)


def from_text(text: str, sizes: StepSizes) -> Command:
    every_line = text.splitlines()
    kept = (_COMMENT.sub("", line).strip(" \t,;") for line in every_line)
    lines = {number: line for number, line in enumerate(kept, 1) if line}
    if not lines:
        raise BadInput("the pose file is empty")
    if images := [match for line in lines.values() if (match := _COLMAP_IMAGE.fullmatch(line))]:
        poses = np.array([match["pose"].split() for match in images], float)
        return from_colmap([match["name"] for match in images], poses)
    rows = dict(dropwhile(lambda item: _is_heading(item[1]), lines.items()))
    if not rows:
        if len(lines) > 1:
            raise BadInput(f"expected one pose string, or rows of numbers; got {len(lines)} lines of text")
        return parse_pose_string(next(iter(lines.values())), sizes)
    table = _table(rows)
    named = (_named_columns(heading, table) for heading in reversed(every_line[: min(rows) - 1]))
    table = next((each for each in named if each is not None), table)
    if table.shape[1] == 4 and len(table) % 4 == 0:
        return command_of(table.reshape(-1, 4, 4))
    if table.shape[1] not in ROW_LENGTHS:
        layouts = ", ".join(f"{length} ({name})" for length, name in LAYOUTS.items())
        raise BadInput(f"its lines have {table.shape[1]} numbers; expected {layouts}")
    return from_rows(table)


def _table(lines: dict[int, str]) -> np.ndarray:
    rows = [_cells(line) for line in lines.values()]
    for (number, line), row in zip(lines.items(), rows, strict=True):
        if None in row:
            raise BadInput(f"line {number}: cannot read {_words(line)[row.index(None)][:40]!r} as a number")
        if ";" in line and re.search(r"\d,\d", line):
            raise BadInput(f"line {number}: expected numbers with decimal points; got {line[:60]!r}")
        if len(row) != len(rows[0]):
            raise BadInput(f"line {number}: expected {len(rows[0])} numbers, as before; got {len(row)}")
    return np.array(rows)


def tum_text(c2w: np.ndarray) -> str:
    """The (T,4,4) poses that are not NaN, with the frame's number for the time."""
    lines = [f"# frame {' '.join(_POSE_NAMES)}"]
    for frame, pose in enumerate(c2w):
        if np.isfinite(pose).all():
            values = (*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat())
            lines.append(" ".join([str(frame), *(f"{value:z.9f}" for value in values)]))
    return "\n".join(lines) + "\n"
