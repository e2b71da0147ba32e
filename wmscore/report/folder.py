"""Saving and loading an output folder, local or remote, so that no result is lost and none is half there.

A new result is first written whole to a hidden folder, which stands in until all its files are in place.
"""

import hashlib
import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from wmscore import storage
from wmscore.errors import Refused, Unavailable
from wmscore.report.formats import DERIVED, FILES, FORMAT, RUN, decoded, encoded, parsed_run
from wmscore.report.pages import write_report
from wmscore.results.combine import shared_scores
from wmscore.results.model import Tables

UNSCORED = "unscored"
_STAGED = ".staged"
_UNFINISHED = json.dumps({"format": FORMAT, "unfinished": True}).encode()
_NOTICE = b"wmscore was replacing these results. `wmscore report` on this folder finishes that.\n"
_START_BYTES = 4096


@dataclass(frozen=True, repr=False)
class Results(Tables):
    """The tables, the verdict and the report of a sweep or of an Evaluator."""

    def save(self, out: str | os.PathLike[str]) -> str:
        """Writes an output folder, and returns its URI.

        Earlier results that these do not cover move to OUT/earlier. Results without a score replace none, and
        go to OUT/unscored.
        """
        uri = storage.resolve(out)
        check_replaceable(uri)
        _finish(uri)
        earlier = _earlier(uri)
        if earlier and earlier.has_scores and not self.has_scores:
            _say(f"Nothing was scored, so the results in {uri} stay. {uri}/{UNSCORED} has the reasons.")
            return self.save(f"{uri}/{UNSCORED}")
        kept = list(earlier.run.get("earlier", ())) if earlier else []
        if storage.find(f"{uri}/{RUN}") and not (earlier and _covers(self, earlier)) and (name := _keep(uri)):
            _say(f"These results do not cover the earlier ones, which are now in {uri}/{name}.")
            kept = list(dict.fromkeys([*kept, name]))
        _replace(uri, encoded(replace(self, run={**self.run, "earlier": kept}) if kept else self))
        return uri


def load(out: str | os.PathLike[str]) -> Results:
    """Reads back the tables of an output folder, local or remote."""
    uri = storage.resolve(out)
    while True:
        pointer = _read(uri, RUN)
        folder = f"{uri}/{_STAGED}" if pointer == _UNFINISHED else uri
        try:
            run = parsed_run(uri, pointer if folder == uri else _read(folder, RUN))
            return Results(**vars(decoded(uri, run, lambda name: _read(folder, name))))  # noqa: B023
        except Refused:
            # Otherwise a watch has replaced the results meanwhile.
            if _read(uri, RUN) == pointer:
                raise


def rebuild_report(uri: str) -> Results:
    results = load(uri)
    check_replaceable(uri)
    _finish(uri)
    write_report(results, uri)
    return results


def check_replaceable(uri: str) -> None:
    """Refuses a folder in which a file of the user's own has the name of one of the results."""
    files = storage.concurrently(lambda name: storage.find(f"{uri}/{name}"), FILES)
    starts = {file.name: file.read(0, min(file.size, _START_BYTES)) for file in files if file and file.size}
    marks = {**DERIVED, RUN: b'"format": '}
    ours = {
        name for name, mark in marks.items() if mark in starts.get(name, b"") or starts.get(name) == _NOTICE
    }
    if not any(key in starts.get(RUN, b"") for key in (b'"verdict": ', b'"unfinished": ')):
        ours.discard(RUN)
    # The tables bear no mark, and go with the rest.
    for name in (name for name in starts if name not in ours and (name in marks or not ours)):
        raise Refused(
            f"{uri}/{name} is not from a wmscore sweep, and would be lost; move it, or change --out"
        )


def _say(message: str) -> None:
    print(message, file=sys.stderr)


def _read(folder: str, name: str) -> bytes:
    try:
        return storage.read(f"{folder}/{name}")
    except FileNotFoundError:
        shown = folder.removesuffix(f"/{_STAGED}")
        raise Refused(f"{shown} has no {name}; expected the --out folder of a finished run") from None


def _present(folder: str) -> dict[str, bytes]:
    return {name: file.read() for name in FILES if (file := storage.find(f"{folder}/{name}"))}


def _write(folder: str, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        storage.write(f"{folder}/{name}", content)


def _earlier(uri: str) -> Results | None:
    with suppress(Refused):
        return load(uri)
    return None


def _covers(new: Tables, old: Tables) -> bool:
    """Whether the new have every score of every pair that the old have, by the same definitions."""
    if not old.has_scores:
        return True
    try:
        if len(shared_scores({"old": old, "new": new})) < len(old.scores):
            return False
    except Refused:
        return False
    # Under a watch, a race's finalists change from round to round.
    beaten = new.run["race"]["dropped"] if "race" in new.run and "race" in old.run else {}
    before = old.terms.filter(pc.invert(pc.is_in(old.terms["checkpoint"], pa.array([*beaten], pa.string()))))
    old_pairs, new_pairs = (
        zip(terms["checkpoint"].to_pylist(), terms["sample"].to_pylist(), strict=True)
        for terms in (before, new.terms)
    )
    rows = {pair: row for row, pair in enumerate(new_pairs)}
    now = new.terms.take(pa.array(map(rows.get, old_pairs), pa.int64()))
    return not any(pc.any(pc.and_not(before[s].is_valid(), now[s].is_valid())).as_py() for s in old.scores)


def _keep(uri: str) -> str | None:
    """Copies the folder's files as they are, even if this release cannot read them."""
    files, run = _present(uri), storage.find(f"{uri}/{RUN}")
    if run is None or files[RUN] == _UNFINISHED:
        return None
    written = datetime.fromtimestamp(run.modified, UTC)
    name = f"earlier/{written:%Y%m%dT%H%M%SZ}-{hashlib.sha256(files[RUN]).hexdigest()[:6]}"
    _write(f"{uri}/{name}", files)
    return name


def _replace(uri: str, files: Mapping[str, bytes]) -> None:
    try:
        _write(f"{uri}/{_STAGED}", files)
    except Unavailable:
        _discard_staged(uri)
        raise
    storage.write(f"{uri}/{RUN}", _UNFINISHED)
    _publish(uri, files)


def _finish(uri: str) -> None:
    """Completes a replacement that was cut short."""
    pointer = storage.find(f"{uri}/{RUN}")
    if pointer and pointer.size == len(_UNFINISHED) and RUN in (files := _present(f"{uri}/{_STAGED}")):
        _publish(uri, files)


def _publish(uri: str, files: Mapping[str, bytes]) -> None:
    # Every old file goes before a new one comes, so that no other program can read a mixture either.
    _write(uri, {name: _NOTICE for name in files if name != RUN and storage.find(f"{uri}/{name}")})
    _write(uri, files)
    _discard_staged(uri)


def _discard_staged(uri: str) -> None:
    # A role that may not delete leaves one spare copy.
    with suppress(Unavailable):
        for name in reversed(FILES):
            with suppress(FileNotFoundError):
                storage.remove(f"{uri}/{_STAGED}/{name}")
    with suppress(OSError):
        os.rmdir(f"{uri}/{_STAGED}")  # noqa: PTH106
