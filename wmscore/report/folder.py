"""The files of an output folder, local or on S3."""

import hashlib
import json
import os
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from wmscore import storage
from wmscore.errors import Refused
from wmscore.report.escaping import to_csv
from wmscore.report.migrations import from_format_1
from wmscore.report.pages import write_report
from wmscore.results.model import Tables

FORMAT = 2

_TABLES = ("samples", "frames", "summary", "comparisons", "terms")


@dataclass(frozen=True, repr=False)
class Results(Tables):
    """The tables, the verdict and the report of a sweep or of an Evaluator."""

    def save(self, out: str | os.PathLike[str]) -> None:
        """Writes an output folder. run.json comes last and has the others' hashes, so half a folder shows."""
        uri, files = storage.resolve(out), {}
        for name in _TABLES:
            buffer = pa.BufferOutputStream()
            pq.write_table(getattr(self, name), buffer, compression="zstd")
            files[f"{name}.parquet"] = buffer.getvalue().to_pybytes()
        files["exhibits.json"] = json.dumps(self.exhibits, allow_nan=False).encode()
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        rows = (row.values() for row in self.summary.to_pylist())
        for name, content in (
            files | {"summary.csv": to_csv(self.summary.column_names, rows).encode()}
        ).items():
            storage.write(f"{uri}/{name}", content)
        write_report(self, uri)
        run = json.dumps(
            {"format": FORMAT, **self.run, "files": hashes}, indent=2, ensure_ascii=False, allow_nan=False
        )
        storage.write(f"{uri}/run.json", f"{run}\n".encode())


def load(out: str | os.PathLike[str]) -> Results:
    """Reads back the tables of an output folder, local or on S3."""
    uri = storage.resolve(out)

    def read(name: str) -> bytes:
        if file := storage.find(f"{uri}/{name}"):
            return file.read()
        raise Refused(f"{uri} has no {name}; expected the --out folder of a finished run")

    try:
        run = json.loads(read("run.json"))
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise Refused(f"{uri}: run.json is damaged ({error}); run the sweep again") from error
    found = run.pop("format", None) if isinstance(run, dict) else None
    if found not in (1, FORMAT):
        remedy = "upgrade wmscore" if isinstance(found, int) and found > FORMAT else "run the sweep again"
        raise Refused(f"{uri}: run.json has format {found}, and this wmscore reads up to {FORMAT}; {remedy}")
    hashes = run.pop("files")

    def listed(name: str) -> bytes:
        content = read(name)
        if hashlib.sha256(content).hexdigest() != hashes[name]:
            raise Refused(
                f"{uri}: {name} is not the file that run.json was written with; run the sweep again"
            )
        return content

    tables = {name: pq.ParquetFile(pa.BufferReader(listed(f"{name}.parquet"))).read() for name in _TABLES}
    results = Results(**tables, exhibits=json.loads(listed("exhibits.json")), run=run)
    return from_format_1(results) if found == 1 else results
