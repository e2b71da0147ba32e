"""From settings to a job: the samples, their generations, the metrics and their weights."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import replace

from wmscore import storage
from wmscore.engine.job import Job, build_job
from wmscore.errors import Refused
from wmscore.inputs.benchmarks import read_benchmark
from wmscore.inputs.generations import Generations, Pairing, check_checkpoint_names, files_in_folder
from wmscore.inputs.names import select
from wmscore.inputs.sources import clips_in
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
        chosen = select("--samples", [sample.id for sample in self._benchmark.samples], settings.samples)
        self.samples = [sample for sample in self._benchmark.samples if sample.id in chosen]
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
        check_checkpoint_names(found)
        names = select("--checkpoints", list(found), settings.checkpoints, NothingPaired)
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
        listed = files_in_folder(root, [self._settings.store_uri])
        files = {path: file for path, file in listed.items() if file.uri not in references}
        paired = self._pairing.in_sweep(files)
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
        settings, samples, kind = self._settings, self.samples, self._benchmark.kind
        suites = ["wm4vla"] if any(sample.video or sample.problem for sample in samples) else []
        if not suites or (kind == "manifest" and any(sample.pose for sample in samples)):
            suites.append("rollout")
        metrics, protocol = settings.metrics_for(samples, suites), "wm4vla" if kind == "wm4vla" else "native"
        return build_job(
            settings, metrics, choose_device, protocol, samples=samples, baselines=settings.baselines
        )


def with_generations(job: Job, generations: Generations, warnings: Sequence[str]) -> Job:
    return replace(job, generations=generations, remarks=warnings)


def prepare(settings: Settings, choose_device: Callable[[str], str]) -> Job:
    preparation = Preparation(settings)
    with storage.refusing():
        # Pairing comes before the weights, which may take minutes to download.
        found = preparation.generations()
        return with_generations(preparation.job(choose_device), *found)
