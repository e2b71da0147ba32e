"""From settings to a job: the samples, their generations, the metrics and their weights."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from wmscore import storage
from wmscore.engine.job import Job, build_job
from wmscore.engine.real_set import Shape, fitted, read_real_set, usual_shape
from wmscore.errors import BadInput, Refused, Unavailable, unknown
from wmscore.inputs.benchmarks import Benchmark, read_benchmark
from wmscore.inputs.checkpoints import Found, generations_in
from wmscore.inputs.generations import (
    Generations,
    Match,
    Pairing,
    check_checkpoint_names,
    chosen,
    files_in_folder,
)
from wmscore.inputs.layouts import SAMPLE_FIELDS, Layout
from wmscore.inputs.names import select
from wmscore.inputs.sample import Sample
from wmscore.inputs.tiles import Tiles
from wmscore.inputs.video import Clip, Generation
from wmscore.protocol import Protocol
from wmscore.results.groups import LEVELS
from wmscore.storage import File
from wmscore.sweep import remarks
from wmscore.sweep.inventory import (
    Cutting,
    Inventory,
    inventory_of,
    paired_in_order,
    sample_id,
    with_classes_joined,
)
from wmscore.sweep.settings import Settings
from wmscore.sweep.unnamed import folders_are_samples

# Fields of a sample that are no label, and can be reported by all the same.
_GROUPING_FIELDS = ("camera", "episode")


class NothingPaired(Refused):
    pass


class Preparation:
    """Refuses whatever is wrong with the settings. The generations can then be listed again and again."""

    def __init__(self, settings: Settings) -> None:
        if not (settings.generations or settings.checkpoint):
            raise Refused("--generations or --checkpoint is required, to say what to score")
        self._settings, self._tiles = settings, Tiles.parse(settings.tiles) if settings.tiles else None
        self._holds_truth = bool(self._tiles and self._tiles.real)
        if not (settings.benchmark or self._holds_truth or settings.real_set):
            raise Refused(
                "--benchmark is required, unless --tiles finds the truth in the generated files, "
                "or --real-set names clips to compare them with"
            )
        if self._tiles and settings.crop:
            raise Refused("give --tiles or --crop, and not both")
        if self._holds_truth and (settings.reference_start or settings.reference_stride > 1):
            raise Refused("--reference-start and --reference-stride cannot cut the truth in --tiles")
        self._benchmark = self._read_benchmark(settings.benchmark) if settings.benchmark else None
        self._kind = self._benchmark.kind if self._benchmark else None
        self._default_protocol = "wm4vla" if self._kind == "wm4vla" else "native"
        self._protocol = settings.protocol_for(self._default_protocol)
        self.samples = self._benchmark.samples if self._benchmark else []
        # Pairing against every sample shows a file that could equally belong to one left out.
        self._pairing = Pairing(self.samples, settings.layout, self._tiles, settings.reference_layout)
        self._cutting = Cutting(
            settings.reference_start,
            settings.reference_stride,
            bool(self._protocol.window),
            settings.array_range,
        )
        self._real_set = self._read_real_set(settings.real_set) if settings.real_set else []
        # A watch goes on when the files that told it have been deleted.
        self._shape: Shape | None = None

    def _read_benchmark(self, uri: str) -> Benchmark:
        settings = self._settings
        with storage.refusing():
            storage.find(uri, storage.BRIEF_PATIENCE_SECONDS)
            benchmark = read_benchmark(uri, settings.reference_layout)
        return replace(benchmark, samples=self._with_array_name(benchmark.samples))

    def _read_real_set(self, uri: str) -> list[Sample]:
        clips = read_real_set(uri, None if self._benchmark else self._settings.reference_layout)
        return list(map(self._cutting.sample, self._with_array_name(clips)))

    def _with_array_name(self, samples: list[Sample]) -> list[Sample]:
        array = self._settings.reference_array_name
        return (
            [replace(s, video=s.video and s.video.seen(array=array)) for s in samples] if array else samples
        )

    def expected_samples(self) -> list[Sample]:
        """Before any generation exists, what the samples may turn out to have."""
        samples = self.samples or [Sample(id="", episode="", problem="it is not written yet")]
        return [replace(sample, has_seeds=True) for sample in samples]

    def inventory(self, amended: Callable[[Sequence[Match]], list[Match]] = list) -> Inventory:
        settings = self._settings
        present, passed_over = self._matches()
        if not (matches := amended(present)):
            root = settings.generations
            raise self._nothing_paired(
                f"{root}/CHECKPOINT" if root else min(settings.checkpoint.values()), passed_over, root
            )
        numbered = None if self._benchmark or self._holds_truth else paired_in_order(matches)
        matches = numbered or matches
        names = sorted({match.checkpoint for match in matches})
        check_checkpoint_names(names)
        checkpoints = select("--checkpoints", names, settings.checkpoints, NothingPaired)
        # A glob may name windows, or the episodes that they are of.
        ids = [*(s.id for s in self.samples), *(id for m in matches for id in (sample_id(m), m.sample.id))]
        wanted = select(
            "--samples", dict.fromkeys(ids), settings.samples, Refused if self.samples else NothingPaired
        )
        matches = [
            match._replace(source=match.source.seen(array=settings.array_name, timed=not settings.ignore_fps))
            for match in matches
            if match.checkpoint in checkpoints and wanted & {match.sample.id, sample_id(match)}
        ]
        if not matches:
            raise NothingPaired("no checkpoint has a generation of the samples that --samples selects")
        found = inventory_of(matches, [s for s in self.samples if s.id in wanted], self._cutting)
        samples = self._grouped(found.samples)
        # A checkpoint without any of the chosen samples is still a row, with all of them missing.
        absent: Generations = {name: {} for name in checkpoints - found.by_checkpoint().keys()}
        said = [
            *(() if settings.checkpoints else remarks.on_passed_over(passed_over, names)),
            *(self._benchmark.warnings if self._benchmark else ()),
            *remarks.on_independence(samples, self._kind),
            *(remarks.on_labels(samples) if self._kind == "manifest" else ()),
        ]
        if self._benchmark and self._holds_truth:
            said.append(
                "The truth is that in --tiles. To use the benchmark's videos instead, write - for real."
            )
        if numbered:
            said.append(
                "The checkpoints have no file name in common, so each one's clips are numbered in order."
            )
        real_set, on_real_set = self._fitted_real_set(samples, matches)
        generations, said = found.generations | absent, [*said, *on_real_set]
        return replace(found, samples=samples, generations=generations, remarks=said, real_set=real_set)

    def _fitted_real_set(
        self, samples: Sequence[Sample], matches: Sequence[Match]
    ) -> tuple[list[Sample], list[str]]:
        if not self._real_set:
            return [], []
        # A generation that has a reference takes that one's length and size.
        references = [sample.video for sample in samples if sample.video]
        sources = references or [match.source for match in matches if not match.source.files[0].version]
        self._shape = usual_shape(sources, self._protocol, Clip if references else Generation) or self._shape
        names = next((sample.grouped_by for sample in samples), ())
        return fitted([_grouped_by(clip, names) for clip in self._real_set], self._shape, self._protocol)

    def _matches(self) -> tuple[list[Match], dict[str, list[str]]]:
        settings, matches, passed_over = self._settings, list[Match](), dict[str, list[str]]()
        if root := settings.generations:
            files = self._without_references(files_in_folder(root, [settings.store_uri]))
            found, passed_over = self._generations_in(files)
            top = posixpath.basename(root)
            matches = [match._replace(checkpoint=match.checkpoint or top) for match in found]
        for name, uri in settings.checkpoint.items():
            if any(match.checkpoint == name for match in matches):
                raise Refused(f"--checkpoint {name} is also a folder of --generations; give it another name")
            files = storage.list_files(uri)
            files = self._without_references(files) or files
            found, others = self._generations_in(files, is_checkpoint=True)
            if not (found or settings.watch):
                raise self._nothing_paired(uri, others)
            if len(inner := sorted({match.checkpoint for match in found})) > 1:
                raise Refused(
                    f"{uri} holds the checkpoints {inner[0]} and {inner[1]}; give it as --generations"
                )
            matches += chosen(match._replace(checkpoint=name) for match in found)
            for reason, paths in others.items():
                passed_over.setdefault(reason, []).extend(f"{name}/{path}" for path in paths)
        return matches, passed_over

    def _generations_in(self, files: Mapping[str, File], is_checkpoint: bool = False) -> Found:
        found = generations_in(files, self._pairing_for(files, is_checkpoint), is_checkpoint)
        if self._benchmark or self._settings.layout:
            return found
        return found._replace(matches=with_classes_joined(found.matches, self._real_set))

    def _without_references(self, files: Mapping[str, File]) -> dict[str, File]:
        """They may lie among the checkpoints. One file may also hold both, as two arrays or two boxes."""
        settings = self._settings
        real = [*self.samples, *self._real_set]
        videos = [s.video for s in real if s.video and s.video.view.array == settings.array_name]
        references = {file.uri for video in videos if not video.view.box for file in video.files}
        return {path: file for path, file in files.items() if file.uri not in references}

    def _pairing_for(self, files: Mapping[str, File], is_checkpoint: bool = False) -> Pairing:
        """Where neither a benchmark nor the layout names samples, the folders may."""
        layout = self._settings.layout
        if self.samples or not layout or set(Layout(layout).fields) & set(SAMPLE_FIELDS):
            return self._pairing
        matches = self._pairing.matches(self._pairing.clips_in(files))
        if folders_are_samples(matches, self._protocol, is_checkpoint):
            return Pairing(None, f"{{id}}/{layout}", self._tiles)
        return self._pairing

    def _nothing_paired(
        self, folder: str, passed_over: Mapping[str, Sequence[str]], root: str | None = None
    ) -> NothingPaired:
        seen = next((f"found {root or folder}/{paths[0]}: {why}" for why, paths in passed_over.items()), None)
        return NothingPaired(
            f"no generation pairs with a sample: expected {folder}/{self._pairing.example}, "
            f"{seen or 'found no clips there'}"
        )

    def _grouped(self, samples: Sequence[Sample]) -> Sequence[Sample]:
        names = tuple(name.lower() for name in self._settings.group_by)
        if not names:
            return samples
        # Every sweep is reported by these already.
        names = tuple(name for name in names if name not in LEVELS)
        known = {name for sample in samples for name, _ in sample.labels}
        known |= {name for name in _GROUPING_FIELDS if any(getattr(sample, name) for sample in samples)}
        if stray := next((name for name in names if name not in known), None):
            raise unknown("column for --group-by", stray, sorted(known))
        return [_grouped_by(sample, names) for sample in samples]

    def job(self, found: Inventory, choose_device: Callable[[str], str]) -> Job:
        settings, samples = self._settings, found.samples
        if unequal := found.unequal_seeds():
            if settings.seeds == "best":
                raise Refused(f"--seeds best favours more seeds, and {unequal}")
            advice = "Each clip counts once, but more seeds lower a Fréchet distance."
            found = replace(found, remarks=[*found.remarks, f"{unequal[0].upper()}{unequal[1:]}. {advice}"])
        _check_not_all_grids(found, self._protocol)
        suites = ["wm4vla"] if self._real_set or any(s.video or s.problem for s in samples) else []
        if not suites or (self._kind == "manifest" and any(sample.pose for sample in samples)):
            suites.append("rollout")
        return build_job(
            settings,
            settings.metrics_for(samples, suites),
            choose_device,
            self._default_protocol,
            baselines=settings.baselines,
            best_seed=settings.seeds == "best",
            **vars(found),
        )


def _grouped_by(sample: Sample, names: tuple[str, ...]) -> Sample:
    own = ((name, getattr(sample, name)) for name in _GROUPING_FIELDS if name in names)
    return replace(sample, labels=(*sample.labels, *(label for label in own if label[1])), grouped_by=names)


def _check_not_all_grids(found: Inventory, protocol: Protocol) -> None:
    """From a few pairs. Where only some are grids, those fail in their turn."""
    videos = {sample.id: sample.video for sample in found.samples if sample.video}
    pairs = [
        (videos[id], clip)
        for clips in found.generations.values()
        for id, clip in clips.items()
        if id in videos
    ]
    # Only the size is needed of the reference, and not its length.
    protocol, problem = replace(protocol, window=1), None
    for video, source in pairs[:: len(pairs) // 8 + 1]:
        from wmscore.inputs.grids import grid_problem

        try:
            reference = Clip(video, protocol)
            problem = grid_problem(Generation(source, protocol, reference), reference)
        except (BadInput, Unavailable):
            return
        if not problem:
            return
    if problem:
        raise Refused(f"{source.uri} cannot be scored as one clip: {problem}")


def prepare(settings: Settings, choose_device: Callable[[str], str]) -> Job:
    with storage.paying_for(settings.requester_pays), storage.refusing():
        preparation = Preparation(settings)
        # Pairing comes before the weights, which may take minutes to download.
        return preparation.job(preparation.inventory(), choose_device)
