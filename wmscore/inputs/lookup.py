"""From the fields in a generation's name to its sample."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product

from wmscore.inputs.layouts import SAMPLE_FIELDS, normal, without_extension
from wmscore.inputs.lerobot import camera_name
from wmscore.inputs.sample import Sample

_Index = dict[tuple[str, ...], list[Sample]]


def _plain(field: str, value: str) -> str:
    """`episode_000012` is the episode 12."""
    if field == "episode":
        return re.sub(r"^(?:(?:episode|ep|traj)[-_]?)?0*(\d+)(?:\.0)?$", r"\1", value, flags=re.IGNORECASE)
    return camera_name(value) if field == "camera" else value


def _spellings(field: str, value: str) -> set[str]:
    if field == "id":
        folder = value.removesuffix("/rgb")
        return {
            value,
            without_extension(value),
            folder,
            value if folder == value else posixpath.basename(folder),
        }
    return {_plain(field, each) for each in (value, posixpath.basename(value))}


class Lookup:
    def __init__(self, samples: Sequence[Sample]) -> None:
        self._samples = samples
        self.cameras = {sample.camera for sample in samples} - {None}
        self._indices: dict[tuple[str, ...], tuple[_Index, _Index]] = {}

    def samples(self, fields: Mapping[str, str]) -> list[Sample]:
        """Those that have these fields: as they are written, or else in another usual spelling."""
        names = tuple(name for name in SAMPLE_FIELDS if name in fields and (self.cameras or name != "camera"))
        if names not in self._indices:
            self._indices[names] = self._indexed(names)
        exact, loose = self._indices[names]
        found = exact.get(tuple(fields[name] for name in names))
        return found or loose.get(tuple(_plain(name, fields[name]) for name in names), [])

    def _indexed(self, names: tuple[str, ...]) -> tuple[_Index, _Index]:
        exact: _Index = defaultdict(list)
        loose: _Index = defaultdict(list)
        for sample in self._samples:
            values = [normal(getattr(sample, name) or "") for name in names]
            exact[tuple(values)].append(sample)
            for key in product(*map(_spellings, names, values)):
                loose[key].append(sample)
        return exact, loose
