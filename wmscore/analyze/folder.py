"""The files of one rollout's output folder."""

import csv
import io
from collections.abc import Iterable, Mapping

import numpy as np

from wmscore import storage
from wmscore.analyze import plots
from wmscore.analyze.page import page
from wmscore.analyze.report import null_reasons, report
from wmscore.analyze.rollout import Rollout
from wmscore.errors import Refused
from wmscore.inputs.rows import text_of
from wmscore.report.escaping import to_csv
from wmscore.report.formats import DERIVED
from wmscore.rollout.pose_text import tum_text
from wmscore.schema import Null
from wmscore.scorers.camera import RECOVERED_POSES

FORMAT = 1
METRICS_FILE = "metrics.csv"
PATH_FILE = "recovered_path.tum"
PAGE = "report.html"
_FILES = (PAGE, "report.md", "per_frame.csv", METRICS_FILE, PATH_FILE, *plots.PLOTS)

Row = Mapping[str, object]


def _cell(value: float | Null | None) -> float | None:
    if value is None or isinstance(value, Null) or np.isnan(value):
        return None
    return int(value) if float(value).is_integer() else float(f"{round(value, 12):z.7g}")


def row_of(rollout: Rollout) -> Row:
    """A null score is an empty cell, and `nulls` gives the reasons."""
    scores = rollout.found.scores
    names = [column.name for metric in rollout.metrics for column in metric.columns if column.name in scores]
    return {
        "video": rollout.name,
        "n_frames": rollout.n_frames,
        "fps": _cell(rollout.fps),
        "pose": rollout.pose,
        **{name: _cell(scores[name]) for name in names},
        "nulls": " | ".join(f"{' '.join(names)}: {reason}" for reason, names in null_reasons(scores).items()),
        "notes": " | ".join(f"{name}: {note}" for name, note in rollout.found.notes.items()),
        "format": FORMAT,
    }


def table(rows: Iterable[Row]) -> bytes:
    """A CSV file with the columns of its widest row."""
    rows = list(rows)
    header = list(dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row))
    return to_csv(header, ([row.get(name) for name in header] for row in rows)).encode()


def check_is_ours(table_uri: str, uri: str) -> None:
    """Refuses to replace the file at `uri` unless that table is one that these commands wrote."""
    file = storage.find(table_uri)
    if not (file and file.read().startswith(b"video,")):
        raise Refused(f"{uri} is not from this command, and would be lost; move it, or change --output")


def check_page_is_ours(uri: str) -> None:
    file = storage.find(f"{uri}/{PAGE}")
    if file and (DERIVED[PAGE] not in file.read(0, min(file.size, 4096)) or storage.find(f"{uri}/run.json")):
        raise Refused(f"{file.uri} is not from this command, and would be lost; move it, or change --output")


def write(uri: str, rollout: Rollout, reference: Rollout | None = None, with_page: bool = True) -> None:
    """Also removes what an earlier run wrote there and this one does not, lest it be read as current."""
    if storage.find(f"{uri}/report.md"):
        check_is_ours(f"{uri}/{METRICS_FILE}", f"{uri}/report.md")
    check_page_is_ours(uri)
    files = {}
    if rollout.failure is None:
        series, files = rollout.found.frames, plots.draw(rollout)
        per_frame = ([n, *(_cell(each[n]) for each in series.values())] for n in range(rollout.n_frames or 0))
        files |= {
            "report.md": report(rollout, reference).encode(),
            "per_frame.csv": to_csv(["frame", *series], per_frame).encode(),
            METRICS_FILE: table([row_of(rollout)]),
        }
        if with_page:
            files[PAGE] = page(rollout, reference)
        if (poses := rollout.found.arrays.get(RECOVERED_POSES)) is not None:
            files[PATH_FILE] = tum_text(poses).encode()
    for name in _FILES:
        if name in files:
            storage.write(f"{uri}/{name}", files[name])
        elif storage.find(f"{uri}/{name}"):
            storage.remove(f"{uri}/{name}")


def read_row(uri: str) -> dict[str, str] | None:
    """The row of a folder that `analyze` wrote, or wmdrift, another tool for rollouts; else None."""
    file = storage.find(f"{uri}/{METRICS_FILE}")
    if file is None:
        return None
    rows = list(csv.DictReader(io.StringIO(text_of(file)), restval=""))
    if len(rows) != 1 or "video" not in rows[0]:
        raise Refused(
            f"{file.uri}: expected one comma-separated row with a column 'video', as `analyze` writes"
        )
    if rows[0].get("format", str(FORMAT)) != str(FORMAT):
        raise Refused(f"{file.uri} has format {rows[0]['format']}, and this wmscore reads format {FORMAT}")
    return rows[0]
