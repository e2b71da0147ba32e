"""An output folder's files, as bytes."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from wmscore.errors import Refused
from wmscore.report.escaping import to_csv
from wmscore.report.migrations import from_format_1
from wmscore.report.pages import report_files
from wmscore.results.model import Tables

FORMAT = 2
RUN = "run.json"

_TABLES = ("samples", "frames", "summary", "comparisons", "terms", "sources")
# Those that are made from the others, with how each starts.
DERIVED = {
    "summary.csv": b"checkpoint,level,group,metric,",
    "report.md": b"# wmscore report",
    "report.html": b"<title>wmscore: ",
}
FILES = (*(f"{name}.parquet" for name in _TABLES), "exhibits.json", *DERIVED, RUN)


def encoded(results: Tables) -> dict[str, bytes]:
    """run.json has the hashes of the files that are read back."""
    files = {}
    for name in _TABLES:
        buffer = pa.BufferOutputStream()
        pq.write_table(getattr(results, name), buffer, compression="zstd")
        files[f"{name}.parquet"] = buffer.getvalue().to_pybytes()
    files["exhibits.json"] = json.dumps(results.exhibits, allow_nan=False).encode()
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    rows = (row.values() for row in results.summary.to_pylist())
    files |= {"summary.csv": to_csv(results.summary.column_names, rows).encode(), **report_files(results)}
    run = {"format": FORMAT, **results.run, "files": hashes}
    return files | {RUN: f"{json.dumps(run, indent=2, ensure_ascii=False, allow_nan=False)}\n".encode()}


def parsed_run(uri: str, content: bytes) -> dict[str, Any]:
    try:
        run = json.loads(content)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise Refused(f"{uri}: run.json is damaged ({error}); run the sweep again") from error
    found = run.get("format") if isinstance(run, dict) else None
    if found not in (1, FORMAT):
        remedy = "upgrade wmscore" if isinstance(found, int) and found > FORMAT else "run the sweep again"
        raise Refused(f"{uri}: run.json has format {found}, and this wmscore reads up to {FORMAT}; {remedy}")
    return run


def decoded(uri: str, run: dict[str, Any], read: Callable[[str], bytes]) -> Tables:
    def listed(name: str) -> bytes:
        content = read(name)
        if hashlib.sha256(content).hexdigest() != run["files"][name]:
            raise Refused(
                f"{uri}: {name} is not the file that run.json was written with; run the sweep again"
            )
        return content

    names = [name for name in _TABLES if name != "sources" or run["format"] > 1]
    tables = {name: pq.ParquetFile(pa.BufferReader(listed(f"{name}.parquet"))).read() for name in names}
    rest = {key: value for key, value in run.items() if key not in ("format", "files")}
    results = Tables(**tables, exhibits=json.loads(listed("exhibits.json")), run=rest)
    return from_format_1(results) if run["format"] == 1 else results
