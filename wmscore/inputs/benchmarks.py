"""The kinds of benchmark: WM4VLA's layout, a LeRobot data set, a folder of videos, and a manifest."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from wmscore import storage
from wmscore.errors import Refused
from wmscore.inputs import lerobot
from wmscore.inputs.episodes import episodes_by_folder
from wmscore.inputs.generations import files_in_folder
from wmscore.inputs.layouts import SAMPLE_FIELDS, Layout, Reading
from wmscore.inputs.manifests import checked_id, manifest_samples, required
from wmscore.inputs.rows import TABLE_SUFFIXES, Row, read_rows
from wmscore.inputs.sample import Sample, sample_named
from wmscore.inputs.sources import TENSOR_SUFFIXES, Source, clips_in, preferring_videos
from wmscore.inputs.states import States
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
_TABLES = (SPLIT_FILE, *(f"manifest{suffix}" for suffix in TABLE_SUFFIXES))
_SPLIT_COLUMNS = ("dataset", "episode", "camera")


@dataclass(frozen=True)
class Benchmark:
    kind: Literal["wm4vla", "lerobot", "folder", "manifest"]
    samples: list[Sample]
    # What was passed over.
    warnings: Sequence[str] = ()


def read_benchmark(uri: str, layout: str | None = None) -> Benchmark:
    """With a `layout`, it is a folder whose clips' names say what they are."""
    file = storage.find(uri := uri.removesuffix(f"/{lerobot.INFO}"))
    if file and layout:
        raise Refused(f"--reference-layout describes the clips of a folder, and {file.name} is a file")
    benchmark = _from_file(file) if file else _from_folder(uri, files_in_folder(uri), layout)
    repeated = [name for name, count in Counter(s.id for s in benchmark.samples).items() if count > 1]
    if repeated:
        raise Refused(f"the benchmark lists the id {repeated[0]!r} more than once; ids must be unique")
    if not benchmark.samples:
        raise Refused(f"the benchmark {uri} has no samples")
    return replace(benchmark, samples=sorted(benchmark.samples, key=lambda sample: sample.id))


def describes_itself(files: Mapping[str, File]) -> bool:
    """Whether a folder says what its samples are, and needs no layout."""
    return any(name in files for name in (*_TABLES, lerobot.INFO))


def _from_file(file: File, files: Mapping[str, File] | None = None) -> Benchmark:
    if file.suffix not in TABLE_SUFFIXES:
        raise Refused(f"--benchmark takes a folder, or a JSON, JSON Lines or CSV file, not {file.name}")
    rows, root = read_rows(file), posixpath.dirname(file.uri)
    if "camera" in rows[0].cells and not rows[0].cells.keys() & {"id", "video"}:
        listed = files or storage.list_files(root)
        return Benchmark("wm4vla", [_wm4vla_sample(row, listed) for row in rows])
    return Benchmark("manifest", manifest_samples(rows, root))


def _from_folder(uri: str, files: Mapping[str, File], layout: str | None) -> Benchmark:
    if not files:
        raise Refused(f"the benchmark {uri} is missing or empty")
    if layout:
        return _by_layout(uri, files, Layout(layout, "--reference-layout", (*SAMPLE_FIELDS, "start")))
    for name in _TABLES:
        if name in files:
            return _from_file(files[name], files)
    if lerobot.INFO in files:
        return Benchmark("lerobot", lerobot.lerobot_samples(uri, files))
    if inner := next((path for path in files if path.endswith(f"/{lerobot.INFO}")), None):
        raise Refused(f"name the LeRobot data set itself: {uri}/{inner.removesuffix(f'/{lerobot.INFO}')}")
    # In Bridge's videos/test/ID/rgb.mp4, the folders are not a data set, an episode and a camera.
    places = [path.split("/")[:3] for path in files if re.fullmatch(r"(?!videos/)([^/]+/){3}rgb\.mp4", path)]
    if places:
        rows = [Row(uri, dict(zip(_SPLIT_COLUMNS, place, strict=True))) for place in places]
        return Benchmark("wm4vla", [_wm4vla_sample(row, files) for row in rows])
    return _by_path(uri, files)


def _states_beside(path: str, files: Mapping[str, File]) -> States | None:
    found = files.get(posixpath.join(posixpath.dirname(path), "state.npy"))
    return States(found) if found else None


def _by_path(uri: str, files: Mapping[str, File]) -> Benchmark:
    every = [(path, source) for path, found in clips_in(files).items() for source in found]
    if not every:
        raise Refused(f"the benchmark {uri} holds no videos, split file or manifest")
    clips = [
        (path, source) for path, source in every if source.files[0].suffix not in TENSOR_SUFFIXES
    ] or every
    named = episodes_by_folder([path for path, _ in clips])
    neighbours = Counter(posixpath.dirname(path) for path, _ in clips)
    samples = []
    for path, source in clips:
        folder, name = posixpath.split(path)
        episode, camera = named.get(path) or (folder if folder and name == "rgb" else path, None)
        is_one_episode = path in named or neighbours[folder] == 1
        samples.append(
            Sample(
                id=path,
                episode=episode,
                episode_assumed=path not in named,
                camera=camera,
                video=source,
                meta=_states_beside(path, files) if is_one_episode else None,
            )
        )
    tensors = sorted({source.uri for _, source in every} - {source.uri for _, source in clips})
    warning = (
        f"Tensor files among the references, such as {tensors[0]}, were taken for latents." if tensors else ""
    )
    return Benchmark("folder", samples, [warning] * bool(tensors))


def _by_layout(uri: str, files: Mapping[str, File], layout: Layout) -> Benchmark:
    clips = layout.clips_in(files)
    found: dict[str, Reading] = {path: read[0] for path in clips if (read := layout.readings(path))}
    if not found:
        example = next(iter(clips.values()))[0].uri if clips else f"no clip in {uri}"
        raise Refused(f"no reference fits --reference-layout {layout.text}; there is {example}")
    # Folders above the layout, such as train and val, tell samples apart only where there are several.
    several = len({reading.folder for reading in found.values()}) > 1
    candidates: dict[Sample, list[tuple[str, Source]]] = {}
    for path, reading in found.items():
        sample = sample_named(reading.fields, reading.folder * several, path)
        candidates.setdefault(sample, []).extend((path, source) for source in clips[path])
    samples = []
    for sample, sources in candidates.items():
        video, *others = preferring_videos([source for _, source in sources])
        if others:
            raise Refused(
                f"{video.uri} and {others[0].uri} are both the reference of {sample.id}; name more fields"
            )
        meta = None if sample.start else _states_beside(sources[0][0], files)
        samples.append(replace(sample, video=video, meta=meta))
    # A state that clips of several episodes have beside them is none of theirs.
    owners = Counter(meta for meta, _ in {(s.meta, s.episode) for s in samples})
    return Benchmark("folder", [s if owners[s.meta] == 1 else replace(s, meta=None) for s in samples])


def _wm4vla_sample(row: Row, files: Mapping[str, File]) -> Sample:
    dataset, episode, camera = (required(row, column) for column in _SPLIT_COLUMNS)
    folder = checked_id(row, f"{dataset}/{episode}/{camera}")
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
