"""From settings to a job: the samples, their generations, the metrics and their weights."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import replace

from wmscore import storage
from wmscore.engine.driver import check_destination
from wmscore.engine.job import Job
from wmscore.errors import Refused
from wmscore.inputs.benchmarks import Benchmark, read_benchmark
from wmscore.inputs.generations import Generations, Pairing, select
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import clips_in
from wmscore.results.options import check_rank_by
from wmscore.schema import BASELINES
from wmscore.scorers import latent_l2, registry, video
from wmscore.scorers.base import Metric
from wmscore.scorers.setup import set_up
from wmscore.sweep.settings import Settings


class NothingPaired(Refused):
    pass


class Preparation:
    """Refuses whatever is wrong with the settings. The generations can then be listed again and again."""

    def __init__(self, settings: Settings) -> None:
        if not (settings.generations or settings.checkpoint):
            raise Refused("--generations or --checkpoint is required, to say what to score")
        self._settings = settings
        with storage.refusing():
            storage.find(settings.benchmark, storage.BRIEF_PATIENCE_SECONDS)
            self._benchmark = read_benchmark(settings.benchmark)
        chosen = selected("--samples", [sample.id for sample in self._benchmark.samples], settings.samples)
        self.samples = [sample for sample in self._benchmark.samples if sample.id in chosen]
        self._protocol = settings.protocol_for("wm4vla" if self._benchmark.kind == "wm4vla" else "native")
        # Pairing against every sample shows a file that could equally belong to one left out.
        self._pairing = Pairing(self.samples if settings.layout else self._benchmark.samples, settings.layout)

    def generations(self) -> tuple[Generations, list[str]]:
        """Each checkpoint's clips, and warnings about what was passed over."""
        settings, ids = self._settings, {sample.id for sample in self.samples}
        found: Generations = {}
        strays: dict[str, str] = {}
        if settings.generations:
            found, strays = self._in_sweep(settings.generations)
        for name, uri in settings.checkpoint.items():
            if name in found:
                raise Refused(f"--checkpoint {name} is also a folder of --generations; give it another name")
            files = storage.list_files(uri)
            found[name] = self._pairing.in_checkpoint(files)
            if not found[name]:
                raise self._nothing_paired(uri, next((file.uri for file in files.values()), None))
        if not found:
            raise self._nothing_paired(
                f"{settings.generations}/CHECKPOINT", next(iter(strays.values()), None)
            )
        names = selected("--checkpoints", list(found), settings.checkpoints, NothingPaired)
        chosen = {name: {id: clip for id, clip in found[name].items() if id in ids} for name in names}
        if not any(chosen.values()):
            raise NothingPaired("no checkpoint has a generation of the samples that --samples selects")
        passed_over = {} if settings.checkpoints else strays
        return chosen, [
            f"{name} was left out: none of its clips pairs with a sample." for name in passed_over
        ]

    def _in_sweep(self, root: str) -> tuple[Generations, dict[str, str]]:
        """Also one clip from each subfolder in which none pairs."""
        # The references and the output may lie among the checkpoints.
        references = {file.uri for s in self._benchmark.samples if s.video for file in s.video.files}
        store = f"{self._settings.store_uri}/"
        files = {
            path: file
            for path, file in storage.list_files(root).items()
            if file.uri not in references and not file.uri.startswith(store)
        }
        paired = self._pairing.in_sweep(files)
        if taken := paired.keys() & set(BASELINES):
            raise Refused(f"the folder {min(taken)} has the name of a baseline; rename it")
        used = {name.partition("/")[0] for name in paired} | {"logs"}
        unused = {path: file for path, file in files.items() if path.partition("/")[0] not in used}
        strays = {path.partition("/")[0]: clips[0].uri for path, clips in clips_in(unused).items()}
        if "" in paired:
            return {posixpath.basename(root): paired[""]}, {}
        return paired, strays

    def _nothing_paired(self, folder: str, example: str | None) -> NothingPaired:
        seen = f"found {example}; --layout describes other paths" if example else "found no clips there"
        return NothingPaired(
            f"no generation pairs with a sample: expected {folder}/{self._pairing.example}, {seen}"
        )

    def job(self, choose_device: Callable[[str], str]) -> Job:
        """Without generations; `replace` them in."""
        settings = self._settings
        metrics = _asked_metrics(settings.metrics, replace(self._benchmark, samples=self.samples))
        device = choose_device(settings.device) if any(m.networks(settings) for m in metrics) else "cpu"
        warnings = []
        if device == "cpu" and latent_l2.METRIC in metrics and "latent_l2" not in (settings.metrics or ()):
            metrics.remove(latent_l2.METRIC)
            warnings.append(
                "latent_l2 was left out: without a GPU it takes minutes a clip. --metrics can name it."
            )
        check_rank_by(settings, metrics)
        check_destination(settings)
        return Job(
            samples=self.samples,
            generations={},
            setup=set_up([video.METRIC, *metrics], settings, settings.weights, device, settings.precision),
            options=settings,
            protocol=self._protocol,
            verdict=settings,
            settings=settings.model_dump(mode="json"),
            warnings=warnings,
        )


def with_generations(job: Job, generations: Generations, warnings: Sequence[str]) -> Job:
    return replace(job, generations=generations, warnings=[*job.warnings, *warnings])


def prepare(settings: Settings, choose_device: Callable[[str], str]) -> Job:
    preparation = Preparation(settings)
    with storage.refusing():
        # Pairing comes before the weights, which may take minutes to download.
        found = preparation.generations()
        return with_generations(preparation.job(choose_device), *found)


def selected(flag: str, names: list[str], globs: Sequence[str], refusal: type[Refused] = Refused) -> set[str]:
    chosen, unmatched = select(names, globs)
    if unmatched:
        raise refusal(f"{flag} {unmatched[0]!r} matches nothing; the names look like {names[0]!r}")
    return chosen


def _has_use(metric: Metric, samples: Sequence[Sample]) -> bool:
    return any(sample.problem or all(getattr(sample, field) for field in metric.needs) for sample in samples)


def _asked_metrics(names: Sequence[str] | None, benchmark: Benchmark) -> list[Metric]:
    samples = benchmark.samples
    if names is None:
        has_video = any(sample.video or sample.problem for sample in samples)
        has_pose = benchmark.kind == "manifest" and any(sample.pose for sample in samples)
        defaults = registry.WM4VLA * has_video + registry.DIAGNOSTICS * (has_pose or not has_video)
        return [metric for metric in defaults if _has_use(metric, samples)]
    named = [registry.METRICS[name] for name in names if name != "all"]
    for metric in named:
        if not _has_use(metric, samples):
            raise Refused(f"{metric.name} needs a {' and a '.join(metric.needs)}, which no sample has")
    others = [metric for metric in registry.METRICS.values() if "all" in names and _has_use(metric, samples)]
    return list({metric.name: metric for metric in (*named, *others)}.values())
