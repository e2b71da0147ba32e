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


def _named_order(line: str, width: int) -> list[int] | None:
    """Where TUM's columns are, if the line is just the columns' names. Some tools put qw first."""
    words = _words(re.sub(r"\[.*?\]|\(.*?\)|#", " ", line.lower()))
    names = [re.sub(r"^(?:(q)|[tp]).*?([xyzw])$", r"\1\2", word) for word in words]
    times = list(range(width - len(_POSE_NAMES)))
    if len(names) != width or len(times) > 1 or sorted(names[len(times) :]) != sorted(_POSE_NAMES):
        return None
    return times + [names.index(name) for name in _POSE_NAMES]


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
    if table.shape[1] == 4:
        return command_of(table.reshape(-1, 4, 4))
    for heading in reversed(every_line[: min(rows) - 1]):
        if order := _named_order(heading, table.shape[1]):
            return from_rows(table[:, order])
    return from_rows(table)


def _table(lines: dict[int, str]) -> np.ndarray:
    rows = [_cells(line) for line in lines.values()]
    lengths = ROW_LENGTHS if len(rows) % 4 else {4, *ROW_LENGTHS}
    for (number, line), row in zip(lines.items(), rows, strict=True):
        if None in row or len(row) not in lengths or len(row) != len(rows[0]):
            layouts = ", ".join(f"{length} ({name})" for length, name in LAYOUTS.items())
            raise BadInput(
                f"line {number}: expected as many numbers on every line, with decimal points: {layouts}; "
                f"got {line[:60]!r}"
            )
        if ";" in line and re.search(r"\d,\d", line):
            raise BadInput(f"line {number}: expected numbers with decimal points; got {line[:60]!r}")
    return np.array(rows)


def tum_text(c2w: np.ndarray) -> str:
    """The (T,4,4) poses that are not NaN, with the frame's number for the time."""
    lines = [f"# frame {' '.join(_POSE_NAMES)}"]
    for frame, pose in enumerate(c2w):
        if np.isfinite(pose).all():
            values = (*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat())
            lines.append(" ".join([str(frame), *(f"{value:z.9f}" for value in values)]))
    return "\n".join(lines) + "\n"
