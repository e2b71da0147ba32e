"""Finding each checkpoint's generations of each sample, by name and never by order."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from wmscore import storage
from wmscore.errors import Refused
from wmscore.inputs.layouts import SAMPLE_FIELDS, Layout, Reading, normal, splits, without_extension
from wmscore.inputs.lookup import Lookup
from wmscore.inputs.sample import Sample, sample_named
from wmscore.inputs.seeds import checkpoint_and_seed, path_and_seed
from wmscore.inputs.sources import IMAGE_SUFFIXES, Source, clips_in, preferring_videos
from wmscore.inputs.tiles import Tiles
from wmscore.inputs.views import Box
from wmscore.schema import BASELINES
from wmscore.storage import File
from wmscore.storage.store import is_stored_object

# By checkpoint, then by sample id.
Generations = dict[str, dict[str, Source]]

# What scripts call the real clip that they save beside a generation.
TRUTH = r"(gt|real|truth|ground[-_]?truth|reference|target)"

# Without --layout, for samples that have an episode and a camera.
_BY_EPISODE = ("{episode}/{camera}", "{episode}/{camera}/gen", "{episode}_{camera}", "{camera}/{episode}")
_BY_EPISODE_ALONE = ("{episode}/gen", "{episode}")
# The one sample of a layout that names none.
_ONLY_ID = "clip"


class Match(NamedTuple):
    """One generation."""

    # "" for the top of the listing.
    checkpoint: str
    seed: int | None
    sample: Sample
    # Where it is a window of its sample, the frame at which it begins.
    start: int | None
    source: Source
    # Where its own file holds the truth.
    truth: Box | None = None


def _paths_of(sample: Sample) -> list[str]:
    """Where under a checkpoint the sample's generation may be, without an extension."""
    id = sample.id
    paths = [f"{id}/gen", id, without_extension(id), f"{id}/rgb"]
    if id.endswith("/rgb"):
        paths += [id.removesuffix("/rgb"), f"{id.removesuffix('/rgb')}/gen"]
    if sample.camera and sample.dataset and sample.embodiment:
        episode, robot = f"{sample.dataset}/{sample.episode}", sample.embodiment
        paths += [
            f"{episode}/gen",
            f"{robot}/{episode}/gen",
            f"{robot}/{id}/gen",
            f"{robot}/{id}".replace("/", "__"),
        ]
    return list(dict.fromkeys(paths))


def _example(sample: Sample, layout: str | None) -> str:
    if layout is None:
        return f"{_paths_of(sample)[0]}.mp4"
    fields = {name: getattr(sample, name) for name in SAMPLE_FIELDS}
    return re.sub(r"\{(\w+)\}", lambda field: fields.get(field[1]) or field[0], layout)


def _variants(layout: Layout, samples: Sequence[Sample]) -> list[str]:
    """A layout that names no sample lies in a folder that does, unless there is only one."""
    for name in {"dataset", "embodiment"}.intersection(layout.fields):
        if samples and not any(getattr(sample, name) for sample in samples):
            raise Refused(f"--layout {layout.text} does not fit the benchmark, whose samples have no {name}")
    if not samples or set(layout.fields) & set(SAMPLE_FIELDS):
        return [layout.text]
    return [f"{{id}}/{layout.text}", *[layout.text] * (len(samples) == 1)]


class Pairing:
    """Without `samples`, the names make them up. `like` is another layout to try where none is given."""

    def __init__(
        self,
        samples: Sequence[Sample] | None,
        layout: str | None = None,
        tiles: Tiles | None = None,
        like: str | None = None,
    ) -> None:
        self._tiles, self._given = tiles, Layout(layout) if layout else None
        self._lookup = Lookup(samples) if samples else None
        self.example = _example(samples[0], layout) if samples else layout or "ID.mp4"
        has_cameras = bool(self._lookup and self._lookup.cameras)
        tiles_cameras = bool(tiles and None not in tiles.generated)
        if tiles and tiles_cameras and not (has_cameras or tiles.real):
            raise Refused("--tiles names cameras, and the benchmark has none; see --reference-layout")
        # Without a layout, the usual paths of each sample are tried first.
        self._owners: dict[str, list[Sample]] = defaultdict(list)
        if self._given:
            texts = _variants(self._given, samples or ())
        elif not samples:
            texts = ["{id}/gen", "{id}"]
        elif tiles_cameras and has_cameras:
            texts = list(_BY_EPISODE_ALONE)
        else:
            for sample in samples:
                for path in _paths_of(sample):
                    self._owners[normal(path)].append(sample)
            texts = [like] if like else []
            # WM4VLA's samples, which have an embodiment, have all of their paths above.
            if has_cameras and not samples[0].embodiment:
                texts += [*_BY_EPISODE, *_BY_EPISODE_ALONE]
        self._layouts = list(map(Layout, texts))

    @property
    def has_benchmark(self) -> bool:
        return self._lookup is not None

    @property
    def names_checkpoints(self) -> bool:
        return bool(self._given and "checkpoint" in self._given.fields)

    def clips_in(self, files: Mapping[str, File]) -> dict[str, list[Source]]:
        if self._given and self._given.suffix in IMAGE_SUFFIXES:
            return self._given.clips_in(files)
        clips = clips_in(files, beside_videos=self.has_benchmark)
        return {path: list(map(_unless_truth, sources)) for path, sources in clips.items()}

    def matches(self, clips: Mapping[str, list[Source]]) -> list[Match]:
        """It may give several for one generation; see `chosen`."""
        found = [
            match for path, sources in clips.items() for each in sources for match in self.read(path, each)
        ]
        if self.names_checkpoints and found:
            shared = posixpath.commonpath([posixpath.dirname(match.checkpoint) for match in found])
            found = [m._replace(checkpoint=m.checkpoint.removeprefix(f"{shared}/")) for m in found]
        if self._lookup and not self._lookup.cameras and not self._tiles:
            self._check_one_camera(clips)
        return found

    def _check_one_camera(self, paths: Iterable[str]) -> None:
        if self._given and "camera" in self._given.fields:
            readings = (self._by_layouts(path, None) for path in paths)
            if len(cameras := {found[0].fields["camera"] for found in readings if found}) > 1:
                raise Refused(
                    f"the generations are of the cameras {' and '.join(sorted(cameras)[:3])}, and the "
                    "benchmark names none; give --reference-layout a {camera}"
                )

    def read(self, path: str, source: Source) -> Iterator[Match]:
        """What the clip at that path, without its extension, is a generation of: one for each tile."""
        unseeded = path_and_seed(path)
        attempts = [(path, None), unseeded] if unseeded[1] is not None else [(path, None)]
        # Made-up samples would take the seed for a part of their id.
        if not (self._lookup or (self._given and "seed" in self._given.text.lower())):
            folder, name = posixpath.split(path)
            name, seed = path_and_seed(name)
            attempts = [(posixpath.join(folder, name).rstrip("/"), seed)]
            # In CHECKPOINT/seed0001, as a model without a prompt writes it, nothing else names the sample.
            if not (name or "/" in folder or self._tiles):
                attempts = [(path, None)]
        boxes: Mapping[str | None, Box | None] = self._tiles.generated if self._tiles else {None: None}
        for camera, box in boxes.items():
            for attempt, seed in attempts:
                if found := self._by_paths(attempt) or self._by_layouts(attempt, camera):
                    (folder, fields), owners, start = found
                    if len(owners) > 1:
                        raise Refused(
                            f"{source.uri} could be the generation of {owners[0].id} or of {owners[1].id}; "
                            "give each sample a path of its own"
                        )
                    checkpoint, of_folder = checkpoint_and_seed(_checkpoint(folder, fields.get("checkpoint")))
                    seed = int(fields["seed"]) if "seed" in fields else of_folder if seed is None else seed
                    sample, truth = owners[0], self._tiles.real.get(camera) if self._tiles else None
                    if camera and not sample.camera:
                        sample = replace(
                            sample, id=f"{sample.id}/{camera}", camera=camera, episode_assumed=False
                        )
                    yield Match(checkpoint, seed, sample, start, source.seen(box=box), truth)
                    break

    def _by_paths(self, path: str) -> tuple[Reading, list[Sample], int | None] | None:
        found = ((folder, self._owners.get(normal(rest))) for folder, rest in splits(path))
        return next(((Reading(folder, {}), owners, None) for folder, owners in found if owners), None)

    def _by_layouts(self, path: str, camera: str | None) -> tuple[Reading, list[Sample], int | None] | None:
        for layout in self._layouts:
            found = [
                (reading, *owned)
                for reading in layout.readings(path, ("id", "episode") if self._lookup else ())
                if (owned := self._owners_of(reading.fields | ({"camera": camera} if camera else {})))[0]
            ]
            if found:
                reading, _, start = found[0]
                rivals = (
                    [each for each in found if each[0].folder == reading.folder]
                    if self._lookup
                    else found[:1]
                )
                owners = list({sample.id: sample for _, own, _ in rivals for sample in own}.values())
                # Unasked, EPISODE.mp4 beside its cameras' clips is a preview of them all.
                if self._given or len(owners) == 1:
                    return reading, owners, start
        return None

    def _owners_of(self, fields: dict[str, str]) -> tuple[list[Sample], int | None]:
        if not self._lookup:
            named = fields if fields.keys() & {"id", "episode"} else fields | {"id": _ONLY_ID}
            return [sample_named(named, "", "")], None
        # IRASim calls any lone camera 0.
        if self._given and len(self._lookup.cameras) == 1 and fields.get("camera") == "0":
            fields = fields | {"camera": str(*self._lookup.cameras)}
        owners = self._lookup.samples(fields)
        if "start" not in fields:
            return owners, None
        start = int(fields["start"])
        if windows := [sample for sample in owners if sample.start == start]:
            return windows, None
        return [sample for sample in owners if sample.start is None], start


def _unless_truth(source: Source) -> Source:
    """Where the prediction is a video, or was never written, the truth's frames would stand in for it."""
    name = source.files[0].name
    if (
        len(source.files) == 1
        or source.problem
        or not re.match(rf"\d*[-_]?{TRUTH}[-_]?\d*\.", name, re.IGNORECASE)
    ):
        return source
    return replace(source, problem=f"its pictures, such as {name}, are named like the truth; see --layout")


def _checkpoint(folder: str, named: str | None) -> str:
    if named is None:
        return folder
    # In val-samples-500/val-samples-500-3.gif, the folder only repeats the step.
    repeats = re.compile(rf"(?<![^\W_]){re.escape(named)}$")
    parts = folder.split("/")
    return "/".join(
        [*filter(None, parts[:-1] if repeats.search(parts[-1]) else parts), named.rstrip("-_. ") or named]
    )


def chosen(matches: Iterable[Match]) -> list[Match]:
    """One for each checkpoint, seed, sample and start."""
    candidates: dict[tuple[object, ...], dict[Source, Match]] = defaultdict(dict)
    for match in matches:
        candidates[match.checkpoint, match.seed, match.sample.id, match.start][match.source] = match
    found = []
    for by_source in candidates.values():
        first, *others = preferring_videos(list(by_source))
        if others:
            raise Refused(
                f"{by_source[first].sample.id} has two generations, {first.uri} and {others[0].uri}; "
                "remove one, or choose with --layout, whose {seed} scores both"
            )
        found.append(by_source[first])
    return found


def files_in_folder(folder: str, without: Iterable[str] = ()) -> dict[str, File]:
    """By relative path. The output folders in `without` may lie among the inputs."""
    own = tuple(f"{uri}/" for uri in without if uri.startswith(f"{folder}/"))
    files = storage.list_files(folder).items()
    return {
        path: file for path, file in files if not (file.uri.startswith(own) or is_stored_object(file.uri))
    }


def check_checkpoint_names(names: Iterable[str]) -> None:
    if taken := set(names) & set(BASELINES):
        raise Refused(f"the checkpoint {min(taken)} has the name of a baseline; rename it")
