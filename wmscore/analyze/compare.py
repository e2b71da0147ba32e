"""Two rollouts side by side."""

import posixpath

from wmscore import storage
from wmscore.analyze import folder
from wmscore.analyze.report import number
from wmscore.analyze.rollout import analyze
from wmscore.analyze.settings import RolloutSettings
from wmscore.errors import Refused
from wmscore.report.grids import Grid, text_grid
from wmscore.report.pages import templates


def _row(uri: str, settings: RolloutSettings, keep_in: str | None) -> folder.Row:
    if written := folder.read_row(uri):
        return written
    rollout = analyze(uri, settings)
    if keep_in:
        folder.write(keep_in, rollout)
    return folder.row_of(rollout)


def _value(row: folder.Row, name: str) -> float | None:
    cell = row.get(name)
    try:
        return None if cell in (None, "") else float(str(cell))
    except ValueError:
        raise Refused(f"expected a number for {name} in {folder.METRICS_FILE}; got {cell!r}") from None


def _grid(names: list[str], rows: list[folder.Row], settings: RolloutSettings) -> Grid:
    lines = [
        [fact, *(str(row.get(fact) or "–") for row in rows), "", ""] for fact in ("video", "n_frames", "pose")
    ]
    for column in (c for metric in settings.metrics_for(None, ("rollout", None)) for c in metric.columns):
        old, new = (_value(row, column.name) for row in rows)
        if old is not None or new is not None:
            change = number(None if old is None or new is None else new - old)
            better = "none, or later" if column.summary == "share" else column.better or ""
            lines.append([column.name, number(old), number(new), change, better])
    remark = "One rollout a side shows no significance; a sweep compares checkpoints over many."
    for name in (name for name, row in zip(names, rows, strict=True) if "format" not in row):
        remark += f" {name} was not written by wmscore: its scores are defined differently."
    return text_grid("", ["score", *names, "change", "better is"], lines, remark)


def compare(old: str, new: str, settings: RolloutSettings, keep: bool) -> str:
    """A Markdown table of two videos or `analyze` folders. With `keep`, it and the reports are written."""
    uris = [storage.resolve(old), storage.resolve(new)]
    names = [posixpath.basename(uri) for uri in uris]
    sides = zip(uris, ("old", "new"), strict=True)
    rows = [_row(uri, settings, f"{settings.out}/{side}" if keep else None) for uri, side in sides]
    text = (
        templates()
        .get_template("table.md")
        .render(grid=_grid(names if names[0] != names[1] else [old, new], rows, settings))
    )
    if keep:
        storage.write(f"{settings.out}/compare.md", text.encode())
    return text
