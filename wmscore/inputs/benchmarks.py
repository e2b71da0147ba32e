"""The three kinds of benchmark: WM4VLA's layout, a folder of videos, and a manifest."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from wmscore import storage
from wmscore.errors import BadInput, Refused
from wmscore.inputs.intrinsics import Intrinsics
from wmscore.inputs.rows import TABLE_SUFFIXES, Row, read_rows
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import Source, clips_in, source_at
from wmscore.storage import File

SPLIT_FILE = "benchmark_eval_split_v4.json"

# WM4VLA's rows all give the embodiment "robot", so its datasets tell the robots apart.
_ROBOTS = {
    "agibot": "AgiBot G1",
    "airoa_moma": "Toyota HSR",
    "droid": "Franka",
    "interndata": "Franka",
    "rh20t_cfg5": "Franka",
    "rh20t_cfg7": "KUKA iiwa",
}
_SPLIT_COLUMNS = ("dataset", "episode", "camera")
_MANIFEST_COLUMNS = (
    "id",
    "video",
    "pose",
    "intrinsics",
    "prompt",
    "mask",
    "dataset",
    "embodiment",
    "episode",
)


@dataclass(frozen=True)
class Benchmark:
    kind: Literal["wm4vla", "folder", "manifest"]
    samples: list[Sample]


def read_benchmark(uri: str) -> Benchmark:
    file = storage.find(uri)
    benchmark = _from_file(file) if file else _from_folder(uri, storage.list_files(uri))
    repeated = [name for name, count in Counter(s.id for s in benchmark.samples).items() if count > 1]
    if repeated:
        raise Refused(f"the benchmark lists the id {repeated[0]!r} more than once; ids must be unique")
    return Benchmark(benchmark.kind, sorted(benchmark.samples, key=lambda sample: sample.id))


def _from_file(file: File, files: Mapping[str, File] | None = None) -> Benchmark:
    if file.suffix not in TABLE_SUFFIXES:
        raise Refused(f"--benchmark takes a folder, or a JSON, JSON Lines or CSV file, not {file.name}")
    rows, root = read_rows(file), posixpath.dirname(file.uri)
    if "camera" in rows[0].cells and not rows[0].cells.keys() & {"id", "video"}:
        listed = files or storage.list_files(root)
        return Benchmark("wm4vla", [_wm4vla_sample(row, listed) for row in rows])
    return Benchmark("manifest", storage.concurrently(lambda row: _manifest_sample(row, root), rows))


def _from_folder(uri: str, files: Mapping[str, File]) -> Benchmark:
    for name in (SPLIT_FILE, *(f"manifest{suffix}" for suffix in TABLE_SUFFIXES)):
        if name in files:
            return _from_file(files[name], files)
    places = [path.split("/")[:3] for path in files if re.fullmatch(r"([^/]+/){3}rgb\.mp4", path)]
    if places:
        rows = [Row(uri, dict(zip(_SPLIT_COLUMNS, place, strict=True))) for place in places]
        return Benchmark("wm4vla", [_wm4vla_sample(row, files) for row in rows])
    clips = clips_in(files)
    if not clips:
        found = "holds no videos, split file or manifest" if files else "is missing or empty"
        raise Refused(f"the benchmark {uri} {found}")
    samples = [
        Sample(id=name, episode=name, episode_assumed=True, video=video)
        for name, found in clips.items()
        for video in found
    ]
    return Benchmark("folder", samples)


def _checked_id(row: Row, name: str) -> str:
    if {"", ".", ".."} & set(re.split(r"[/\\]", name)):
        raise Refused(f"{row.place}: the id {name!r} must be a relative path that stays inside its folder")
    return name


def _required(row: Row, column: str) -> str:
    if column not in row.cells:
        raise Refused(f"{row.place} has no {column!r}; it has {', '.join(row.cells)}")
    return row.cells[column]


def _wm4vla_sample(row: Row, files: Mapping[str, File]) -> Sample:
    dataset, episode, camera = (_required(row, column) for column in _SPLIT_COLUMNS)
    folder = _checked_id(row, f"{dataset}/{episode}/{camera}")
    video, mask, meta, caption = (
        files.get(f"{folder}/{name}")
        for name in ("rgb.mp4", "gripper_scenario.mp4", "episode_meta.npz", "caption.pickle")
    )
    return Sample(
        id=folder,
        dataset=dataset,
        episode=episode,
        camera=camera,
        embodiment=row.cells.get("embodiment", "robot"),
        robot=_ROBOTS.get(dataset),
        video=Source.of(video) if video else None,
        mask=Source.of(mask) if mask else None,
        pose=meta,
        meta=meta,
        prompt=caption,
        problem=None if video else "the reference rgb.mp4 is missing",
    )


def _intrinsics(row: Row) -> Intrinsics | None:
    try:
        return Intrinsics.parse(row.cells["intrinsics"]) if "intrinsics" in row.cells else None
    except BadInput as error:
        raise Refused(f"{row.place}: {error}") from error


def _manifest_sample(row: Row, root: str) -> Sample:
    cells = row.cells
    # Other columns are the user's own, but a near miss would silently drop a reference or a pose.
    for column in cells.keys() - set(_MANIFEST_COLUMNS):
        if nearest := get_close_matches(column, set(_MANIFEST_COLUMNS) - cells.keys(), n=1, cutoff=0.6):
            raise Refused(f"{row.place} has the unknown column {column!r}; did you mean {nearest[0]!r}?")
    name = _checked_id(row, _required(row, "id"))
    paths: dict[str, str] = {column: cells[column] for column in ("video", "mask") if column in cells}
    if re.search(r"\.[a-z]+$", cells.get("pose", ""), re.IGNORECASE):
        paths["pose"] = cells["pose"]
    found = {
        column: source_at(storage.resolve(path.replace("\\", "/"), root)) for column, path in paths.items()
    }
    absent = [
        f"the {column} {paths[column]} is missing" for column, source in found.items() if source is None
    ]
    pose_file = found.get("pose")
    return Sample(
        id=name,
        episode=cells.get("episode", name),
        episode_assumed="episode" not in cells,
        dataset=cells.get("dataset"),
        embodiment=cells.get("embodiment"),
        video=found.get("video"),
        mask=found.get("mask"),
        pose=pose_file.files[0] if pose_file else cells.get("pose"),
        intrinsics=_intrinsics(row),
        prompt=cells.get("prompt"),
        problem="; ".join(absent) or None,
    )
