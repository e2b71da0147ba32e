"""sources.parquet: where each clip was when it was scored, so that `wmscore view` can play it."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import cache

import pyarrow as pa
from pydantic import TypeAdapter

from wmscore import storage
from wmscore.errors import BadInput
from wmscore.inputs.sources import Source
from wmscore.inputs.views import View
from wmscore.results.model import SOURCES_SCHEMA, where
from wmscore.storage.versions import versions


def _version(source: Source, by_uri: Mapping[str, str]) -> str:
    return hashlib.sha256(" ".join(by_uri[file.uri] for file in source.files).encode()).hexdigest()[:16]


def sources_table(clips: Iterable[tuple[str, str, Source]], by_uri: Mapping[str, str]) -> pa.Table:
    """From each checkpoint, sample and source, and the versions of their files."""
    described = cache(lambda view: json.dumps(view.definition()))
    rows = [
        (
            name,
            id,
            source.uri,
            [f.uri for f in source.files],
            described(source.view),
            _version(source, by_uri),
        )
        for name, id, source in clips
    ]
    return pa.table([[row[i] for row in rows] for i in range(len(SOURCES_SCHEMA))], schema=SOURCES_SCHEMA)


def located(table: pa.Table, checkpoint: str, sample: str) -> Source | None:
    """None where the run had no such clip. A file that is no longer the one that was scored is refused."""
    rows = where(table, sample=sample, checkpoint=checkpoint).to_pylist()
    if not rows:
        return None
    (row,) = rows
    files = tuple(filter(None, storage.concurrently(storage.find, row["files"])))
    if len(files) < len(row["files"]):
        raise BadInput(f"{row['uri']} is gone. If it has moved, run the sweep again from its new place")
    source = Source(row["uri"], files, TypeAdapter(View).validate_json(row["view"]))
    if _version(source, versions(files)) != row["version"]:
        raise BadInput(f"{row['uri']} has changed since it was scored; run the sweep again")
    return source
