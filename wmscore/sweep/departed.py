"""The generations that a watch has scored and the trainer has since deleted. Their records stand for them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from typing import Any

from pydantic import TypeAdapter

from wmscore import storage
from wmscore.inputs.generations import Match
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import Source
from wmscore.inputs.views import View
from wmscore.schema import pack, unpack
from wmscore.storage import File
from wmscore.storage.store import Store, digest
from wmscore.storage.versions import versions
from wmscore.sweep.settings import Settings

_VIEW = TypeAdapter(View)


def _place(match: Match) -> tuple[object, ...]:
    return match.checkpoint, match.seed, match.sample.id, match.start


def _stamps(matches: Sequence[Match]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = defaultdict(set)
    for match in matches:
        found[match.checkpoint].update(file.stamp for file in match.source.files)
    return found


class Departed:
    """It keeps a list of each scored checkpoint's files in the store, so that it outlasts the watch."""

    def __init__(self, settings: Settings, samples: Sequence[Sample]) -> None:
        self._store = Store(settings.store_uri)
        self._folder = f"watch/{digest(settings.out, settings.generations, settings.layout, settings.tiles)}"
        self._known: dict[tuple[object, ...], Match] = {}
        self._last: list[Match] = []
        by_id = {sample.id: sample for sample in samples}
        keys = [f"{self._folder}/{name}" for name in storage.list_files(self._store.uri_of(self._folder))]
        for header, _ in filter(None, storage.concurrently(lambda key: self._store.get(key, unpack), keys)):
            found = (
                _from_json(row, by_id[row["sample"]]) for row in header["clips"] if row["sample"] in by_id
            )
            self._known |= {_place(match): match for match in found}

    def added_to(self, present: Sequence[Match]) -> list[Match]:
        places, now = set(map(_place, present)), _stamps(present)
        before = _stamps(list(self._known.values()))
        renamed = {name for name, stamps in before.items() if name not in now and stamps in now.values()}
        gone = (m for place, m in self._known.items() if place not in places and m.checkpoint not in renamed)
        self._last = [*present, *gone]
        return self._last

    def remember(self, checkpoints: Collection[str]) -> None:
        """As they were at the last look. A file that holds the truth is needed to score the others too."""
        own = [m for m in self._last if m.checkpoint in checkpoints and not m.truth]
        new = [match for match in own if self._known.get(_place(match)) != match]
        found = versions(file for match in new for file in match.source.files)
        for match in new:
            files = tuple(replace(file, version=found[file.uri]) for file in match.source.files)
            self._known[_place(match)] = match._replace(source=replace(match.source, files=files))
        for name in {match.checkpoint for match in new}:
            clips = [_as_json(match) for match in self._known.values() if match.checkpoint == name]
            self._store.put(f"{self._folder}/{digest(name)}.npz", pack({"clips": clips}, {}))


def _as_json(match: Match) -> dict[str, Any]:
    source = match.source
    files = [[file.uri, file.size, file.stamp, file.modified, file.version] for file in source.files]
    place = {
        "checkpoint": match.checkpoint,
        "seed": match.seed,
        "sample": match.sample.id,
        "start": match.start,
    }
    return place | {"uri": source.uri, "files": files, "view": asdict(source.view), "problem": source.problem}


def _from_json(row: dict[str, Any], sample: Sample) -> Match:
    files = tuple(
        File(uri, size, stamp, time, version=version) for uri, size, stamp, time, version in row["files"]
    )
    view = _VIEW.validate_python(row["view"])
    return Match(
        row["checkpoint"], row["seed"], sample, row["start"], Source(row["uri"], files, view, row["problem"])
    )
