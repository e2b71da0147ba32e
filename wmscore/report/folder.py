"""The files of an output folder. The caller does the reading and writing, locally or on S3."""

import hashlib
import json
from collections.abc import Callable

import pyarrow as pa
import pyarrow.parquet as pq

from wmscore.errors import Refused
from wmscore.report.escaping import to_csv
from wmscore.report.pages import write_report
from wmscore.results.model import Results

FORMAT = 1

_TABLES = ("samples", "frames", "summary", "comparisons", "terms")


def write(results: Results, put: Callable[[str, bytes], None]) -> None:
    """Writes every file. run.json comes last and lists the others' hashes, so a half-written folder shows."""
    hashes = {}

    def put_listed(name: str, content: bytes) -> None:
        put(name, content)
        hashes[name] = hashlib.sha256(content).hexdigest()

    for name in _TABLES:
        buffer = pa.BufferOutputStream()
        pq.write_table(getattr(results, name), buffer, compression="zstd")
        put_listed(f"{name}.parquet", buffer.getvalue().to_pybytes())
    put_listed("exhibits.json", json.dumps(results.exhibits, allow_nan=False).encode())
    rows = (row.values() for row in results.summary.to_pylist())
    put("summary.csv", to_csv(results.summary.column_names, rows).encode())
    write_report(results, put)
    run = {"format": FORMAT, **results.run, "files": hashes}
    put("run.json", json.dumps(run, indent=2, ensure_ascii=False, allow_nan=False).encode() + b"\n")


def read(get: Callable[[str], bytes]) -> Results:
    """Reads back what `write` wrote. `get` raises FileNotFoundError for a file that is not there."""

    def get_present(name: str) -> bytes:
        try:
            return get(name)
        except FileNotFoundError:
            raise Refused(f"no {name} there; expected the --out folder of a finished run") from None

    try:
        run = json.loads(get_present("run.json"))
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise Refused(f"run.json is damaged ({error}); run the sweep again") from error
    found = run.pop("format", None) if isinstance(run, dict) else None
    if found != FORMAT:
        remedy = "upgrade wmscore" if isinstance(found, int) and found > FORMAT else "run the sweep again"
        raise Refused(f"run.json has format {found}, and this wmscore reads format {FORMAT}; {remedy}")
    hashes = run.pop("files")

    def get_listed(name: str) -> bytes:
        content = get_present(name)
        if hashlib.sha256(content).hexdigest() != hashes[name]:
            raise Refused(f"{name} is not the file that run.json was written with; run the sweep again")
        return content

    tables = {name: pq.ParquetFile(pa.BufferReader(get_listed(f"{name}.parquet"))).read() for name in _TABLES}
    return Results(**tables, exhibits=json.loads(get_listed("exhibits.json")), run=run)
