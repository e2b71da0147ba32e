"""Manifests and split files as rows of text, from JSON, JSON Lines or CSV."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from wmscore.errors import Refused
from wmscore.storage import File

MAX_BYTES = 256 << 20
MAX_ROWS = 1_000_000
TABLE_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")


class Row(NamedTuple):
    # Such as "manifest.csv, line 3", for messages.
    place: str
    # By lower-case column name. Empty cells are left out.
    cells: dict[str, str]


def text_of(file: File) -> str:
    if file.size > MAX_BYTES:
        raise Refused(f"{file.name} has {file.size >> 20} MB; the limit is {MAX_BYTES >> 20} MB")
    try:
        return file.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refused(f"{file.name} is not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def read_rows(file: File) -> list[Row]:
    reader = {".json": _json, ".csv": _csv, ".tsv": _csv}.get(file.suffix, _json_lines)
    rows = []
    for place, pairs in reader(file.name, text_of(file)):
        cells: dict[str, str] = {}
        for key, value in pairs:
            name, text = key.strip().lower(), _cell(value)
            if text and name and cells.setdefault(name, text) != text:
                raise Refused(f"{place} gives {name!r} twice")
        if cells:
            rows.append(Row(place, cells))
        if len(rows) > MAX_ROWS:
            raise Refused(f"{file.name} has over {MAX_ROWS:,} rows, which is the limit")
    if not rows:
        raise Refused(f"{file.name} lists no samples")
    return rows


_Pairs = list[tuple[str, Any]]


class _Object(_Pairs):
    """A JSON object's pairs, so that a repeated key is seen."""


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_cell, value))
    return "" if value is None else str(value).strip()


def _parsed(place: str, text: str) -> Any:
    try:
        # Numbers stay as they were typed, since ids are text.
        return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=_Object)
    except json.JSONDecodeError as error:
        raise Refused(f"{place} is not valid JSON: {error}") from error


def _object(place: str, value: Any) -> tuple[str, _Pairs]:
    if not isinstance(value, _Object):
        raise Refused(f"{place} must be an object, such as " + '{"id": "clip-1", "video": "clip-1.mp4"}')
    return place, value


def _json(name: str, text: str) -> Iterator[tuple[str, _Pairs]]:
    rows = _parsed(name, text)
    if isinstance(rows, _Object):
        rows = next((value for key, value in rows if key.strip().lower() == "samples"), None)
    if type(rows) is not list:
        raise Refused(f"{name} must hold a list of samples, or an object with one under 'samples'")
    return (_object(f"{name}, sample {number}", row) for number, row in enumerate(rows, 1))


def _json_lines(name: str, text: str) -> Iterator[tuple[str, _Pairs]]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            place = f"{name}, line {number}"
            yield _object(place, _parsed(place, line))


def _csv(name: str, text: str) -> Iterator[tuple[str, _Pairs]]:
    lines = io.StringIO(text, newline="").readlines()
    # The header is the first line with an `id` column, and shows which separator is in use.
    headers = (
        (number, separator, cells)
        for number, line in enumerate(lines[:20])
        for separator in ",;\t"
        for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
        if "id" in (cell.strip().lower() for cell in cells)
    )
    start, separator, header = next(headers, (0, "", []))
    if not header:
        raise Refused(f"{name} needs a header line with an 'id' column")
    reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            place = f"{name}, line {start + 1 + reader.line_num}"
            if any(cell.strip() for cell in cells[len(header) :]):
                raise Refused(
                    f"{place} has more cells than the header; quote a value that holds {separator!r}"
                )
            yield place, list(zip(header, cells, strict=False))
    except csv.Error as error:
        raise Refused(f"{name}, line {start + 1 + reader.line_num}: {error}") from error
