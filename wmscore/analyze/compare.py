"""Two rollouts side by side."""

import posixpath
from collections.abc import Iterator

from wmscore import storage
from wmscore.analyze import folder
from wmscore.analyze.report import number
from wmscore.analyze.rollout import analyze
from wmscore.analyze.settings import METRICS, RolloutSettings
from wmscore.errors import Refused
from wmscore.report.escaping import markdown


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


def _lines(names: list[str], rows: list[folder.Row], settings: RolloutSettings) -> Iterator[str]:
    yield f"| score | {' | '.join(map(markdown, names))} | change | better is |"
    yield "| --- | ---: | ---: | ---: | --- |"
    for fact in ("video", "n_frames", "pose"):
        yield f"| {fact} | {' | '.join(markdown(row.get(fact) or '–') for row in rows)} | | |"
    for metric in settings.metrics or METRICS:
        for column in METRICS[metric].columns:
            old, new = (_value(row, column.name) for row in rows)
            if old is not None or new is not None:
                change = number(None if old is None or new is None else new - old)
                better = "none, or later" if column.summary == "share" else column.better or ""
                yield f"| {column.name} | {number(old)} | {number(new)} | {change} | {better} |"
    yield "\nOne rollout a side shows no significance; `wmscore run` compares checkpoints over many."
    for name, row in zip(names, rows, strict=True):
        if "format" not in row:
            yield f"\n{markdown(name)} was not written by wmscore: its scores are defined differently."


def compare(old: str, new: str, settings: RolloutSettings, keep: bool) -> str:
    """A Markdown table of two videos or `analyze` folders. With `keep`, it and the reports are written."""
    uris = [storage.resolve(old), storage.resolve(new)]
    names = [posixpath.basename(uri) for uri in uris]
    sides = zip(uris, ("old", "new"), strict=True)
    rows = [_row(uri, settings, f"{settings.out}/{side}" if keep else None) for uri, side in sides]
    text = "\n".join(_lines(names if names[0] != names[1] else [old, new], rows, settings)) + "\n"
    if keep:
        storage.write(f"{settings.out}/compare.md", text.encode())
    return text
