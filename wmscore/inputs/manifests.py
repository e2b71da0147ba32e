"""A manifest's rows as samples."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from math import isfinite

from wmscore import storage
from wmscore.errors import BadInput, Refused
from wmscore.inputs.intrinsics import Intrinsics
from wmscore.inputs.rows import Row
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import Source, source_at
from wmscore.inputs.states import States
from wmscore.inputs.views import Box, View

# Each column, and its other usual names.
_COLUMNS = {
    "id": (),
    "video": (),
    "mask": (),
    "state": (),
    "pose": (),
    "intrinsics": (),
    "prompt": (),
    "dataset": (),
    "embodiment": (),
    "episode": ("episode_id", "episode_index", "episode_idx"),
    "camera": (),
    "start": (
        "start_frame",
        "start_idx",
        "start_index",
        "start_frame_id",
        "start_frame_idx",
        "first_frame",
        "frame_start",
        "from_frame",
    ),
    "frames": ("num_frames", "n_frames", "frame_count", "length"),
    "stride": ("frame_stride", "frame_interval", "frame_step"),
    "from_timestamp": ("start_time", "start_timestamp", "start_sec", "start_seconds"),
    "to_timestamp": ("end_time", "end_timestamp", "end_sec", "end_seconds"),
    "box": (),
    "array": (),
}
_NAMES = {name: column for column, others in _COLUMNS.items() for name in (column, *others)}
# Whether these count their last frame differs from one data set to the next.
_ENDS = ("end", "end_frame", "end_idx", "end_index", "last_frame", "frame_end", "to_frame", "stop")


def checked_id(row: Row, name: str) -> str:
    if {"", ".", ".."} & set(re.split(r"[/\\]", name)):
        raise Refused(f"{row.place}: the id {name!r} must be a relative path that stays inside its folder")
    return name


def required(row: Row, column: str) -> str:
    if column not in row.cells:
        raise Refused(f"{row.place} has no {column!r}; it has {', '.join(row.cells)}")
    return row.cells[column]


def manifest_samples(rows: Sequence[Row], root: str) -> list[Sample]:
    rows = list(map(_with_usual_names, rows))
    _check_columns(rows)
    # Many rows may name one file.
    paths = list({path for row in rows for path in _paths(row).values()})
    found = storage.concurrently(
        lambda path: source_at(storage.resolve(path.replace("\\", "/"), root)), paths
    )
    sources, uses = dict(zip(paths, found, strict=True)), Counter(row.cells.get("state") for row in rows)
    samples = [_sample(row, sources, uses[row.cells.get("state")] > 1) for row in rows]
    # In a file that joins episodes, a start tells where one begins, and not where a window of it does.
    episodes = Counter(uri for uri, _ in {(s.video.uri, s.episode) for s in samples if s.video})
    return [replace(s, start=None) if s.video and episodes[s.video.uri] > 1 else s for s in samples]


def _with_usual_names(row: Row) -> Row:
    cells: dict[str, str] = {}
    for name, text in row.cells.items():
        column = _NAMES.get(re.sub(r"[\s-]+", "_", name), name)
        # A word such as "failed" or "long" is the user's own label.
        if column == "state" and not _is_path(text):
            column = "state_label"
        if name == "length" and (not re.fullmatch(r"\d+(\.0*)?", text) or "frames" in row.cells):
            column = name
        if column == "episode" != name and ("episode" in row.cells or "episode" in cells):
            column = name
        if cells.setdefault(column, text) != text:
            raise Refused(f"{row.place} gives {column!r} twice, under two names")
    return Row(row.place, cells)


def _check_columns(rows: Sequence[Row]) -> None:
    """Other columns are the user's own, but a slip would silently drop a reference or a pose."""
    present = {column: row for row in reversed(rows) for column in row.cells}
    for column in sorted(present.keys() - _COLUMNS.keys()):
        place = present[column].place
        if column in _ENDS and "frames" not in present:
            raise Refused(
                f"{place} has {column!r}, which may or may not count its frame; give 'frames' instead"
            )
        for name, meant in _NAMES.items():
            if meant not in present and _is_slip(column, name):
                raise Refused(f"{place} has the unknown column {column!r}; did you mean {meant!r}?")


def _is_slip(column: str, name: str) -> bool:
    """`vidoe`, `poses` and `mask_path` are; `task` and `date` are words of their own."""
    if re.fullmatch(rf"{name}(s|[_ ]?(path|file|uri|url))", column):
        return True
    is_near = len(name) > 4 and column[0] == name[0] and SequenceMatcher(None, column, name).ratio() > 0.82
    return sorted(column) == sorted(name) or (
        is_near and abs(len(column) - len(name)) < 2 and name[:3] != "sta"
    )


def _is_path(text: str) -> bool:
    return bool(re.search(r"\.[a-z]+$", text, re.IGNORECASE))


def _paths(row: Row) -> dict[str, str]:
    cells = row.cells
    named = {column: cells[column] for column in ("video", "mask", "state") if column in cells}
    return named | ({"pose": cells["pose"]} if _is_path(cells.get("pose", "")) else {})


def _number(row: Row, column: str, least: int, whole: bool = True) -> float | None:
    if (text := row.cells.get(column)) is None:
        return None
    try:
        number = float(text)
    except ValueError:
        number = least - 1
    # Tables with empty cells write whole numbers as 16.0, but 1.000 may well be a thousand.
    if not isfinite(number) or number < least or (whole and (number % 1 or re.search(r"\.\d{3}$", text))):
        kind = "a whole number of frames" if whole else "seconds, with a decimal point,"
        raise Refused(f"{row.place}: {column} must be {kind} from {least} up, not {text!r}")
    return number


def _box(row: Row) -> Box | None:
    if "box" not in row.cells:
        return None
    try:
        left, top, width, height = box = tuple(
            map(float, re.split(r"[,;\s]+", row.cells["box"].strip("[]() ")))
        )
        in_pixels = max(box) > 1 and all(number.is_integer() for number in box)
        if min(left, top) >= 0 < min(width, height) and (
            in_pixels or max(left + width, top + height) < 1.001
        ):
            return left, top, width, height
    except ValueError:
        pass
    raise Refused(
        f"{row.place}: box must be LEFT,TOP,WIDTH,HEIGHT, in pixels or as shares of the frame, "
        f"such as 0.5,0,0.5,1; not {row.cells['box']!r}"
    )


def _view(row: Row) -> View:
    start, frames, stride = (_number(row, *each) for each in (("start", 0), ("frames", 1), ("stride", 1)))
    first, last = (_number(row, column, 0, whole=False) for column in ("from_timestamp", "to_timestamp"))
    if last is not None and last <= (first or 0):
        raise Refused(f"{row.place}: to_timestamp must come after from_timestamp")
    if start and first:
        raise Refused(f"{row.place} gives both start and from_timestamp; keep one")
    return View(
        seconds=(first or 0, last) if first or last else None,
        start=int(start or 0),
        frames=int(frames) if frames else None,
        stride=int(stride or 1),
        box=_box(row),
        array=row.cells.get("array"),
    )


def _intrinsics(row: Row) -> Intrinsics | None:
    try:
        return Intrinsics.parse(row.cells["intrinsics"]) if "intrinsics" in row.cells else None
    except BadInput as error:
        raise Refused(f"{row.place}: {error}") from error


def _sample(row: Row, sources: Mapping[str, Source | None], shares_state: bool) -> Sample:
    cells, name, view, paths = row.cells, checked_id(row, required(row, "id")), _view(row), _paths(row)
    found = {column: source for column, path in paths.items() if (source := sources[path])}
    if "state" in cells and shares_state and view.seconds and view.seconds[0]:
        raise Refused(
            f"{row.place}: a state file that rows share is cut by frames, so give start, not a time"
        )
    video, mask = (
        found[column].seen(**view.definition()) if column in found else None for column in ("video", "mask")
    )
    absent = [f"the {column} {path} is missing" for column, path in paths.items() if column not in found]
    return Sample(
        id=name,
        episode=cells.get("episode", name),
        episode_assumed="episode" not in cells,
        dataset=cells.get("dataset"),
        embodiment=cells.get("embodiment"),
        camera=cells.get("camera"),
        start=view.start if "start" in cells else None,
        labels=tuple(sorted((column, text) for column, text in cells.items() if column not in _COLUMNS)),
        video=video,
        mask=mask and mask.seen(array=None),
        pose=found["pose"].files[0] if "pose" in found else cells.get("pose"),
        intrinsics=_intrinsics(row),
        prompt=cells.get("prompt"),
        meta=States(found["state"].files[0], view.start, view.stride) if "state" in found else None,
        problem="; ".join(absent) or None,
    )
