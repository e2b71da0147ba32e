"""Clips from memory through the engine, in the caller's process."""

import sys
import tempfile
from collections import ChainMap, defaultdict
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from wmscore import storage
from wmscore.engine.driver import Driver
from wmscore.engine.executors.inline import Executor
from wmscore.engine.job import build_job
from wmscore.engine.keys import reference_key
from wmscore.engine.options import ScoringOptions
from wmscore.engine.plan import Plan
from wmscore.engine.real_set import Shape, fitted, read_real_set, shape_of, usual
from wmscore.errors import Refused
from wmscore.evaluator.arguments import pairs_of
from wmscore.evaluator.entries import Entry, check_same_sample, counted_once, without_content
from wmscore.inputs.generations import Generations, check_checkpoint_names
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import Source
from wmscore.inputs.video import Clip, Generation
from wmscore.report.folder import Results
from wmscore.storage.store import Store


def _count_ranks() -> int:
    distributed = sys.modules.get("torch.distributed")
    running = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed.get_world_size() if distributed and running else 1


class Evaluator:
    """Scores clips as a training loop makes them, and gives the results that a sweep of them would.

        evaluator = wmscore.Evaluator(["psnr", "lpips"], array_range=(-1, 1))
        for batch in loader:
            evaluator.update(model(batch), batch["video"], ids=batch["id"])
        print(evaluator.compute().scalars())
        evaluator.reset()

    It takes the settings of `wmscore run` that concern metrics, frames, networks and the verdict.
    """

    def __init__(self, metrics: Any = None, **settings: Any) -> None:
        self._arguments = {"metrics": metrics, **settings}
        device, _, index = str(settings.get("device") or "").partition(":")
        self._gpu = int(index) if device == "cuda" and index else None
        chosen = ScoringOptions.checked(self._arguments | {"device": device or None})
        self._named = [metric.name for metric in chosen.choice.named]
        self._executor = Executor()
        self._job = build_job(
            chosen,
            chosen.metrics_for(None, ["wm4vla"]),
            self._executor.device,
            store=Store(""),
            baselines=chosen.baselines,
        )
        self._real_set = read_real_set(chosen.real_set) if chosen.real_set else []
        # Of the real set's records, which outlast a round.
        self._real_keys: list[str] = []
        self._entries: list[Entry] = []
        # The samples that were given an id, and each checkpoint's generation of them.
        self._samples: dict[str, Sample] = {}
        self._sources: dict[tuple[str, str], Source] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, such as a spawned process gets, has the settings and starts empty."""
        return partial(Evaluator, **self._arguments), ()

    @cached_property
    def _store(self) -> Store:
        """On disk, since features add up: a clip's can be most of a megabyte."""
        self._folder = tempfile.TemporaryDirectory(prefix="wmscore-")
        return Store(self._folder.name)

    def update(
        self,
        generated: Any,
        real: Any = None,
        ids: Any = None,
        episodes: Any = None,
        checkpoint: str = "model",
        *,
        datasets: Any = None,
        masks: Any = None,
        poses: Any = None,
        intrinsics: Any = None,
        prompts: Any = None,
        episode_metas: Any = None,
    ) -> None:
        """Scores a clip or a batch, as arrays or as tensors on any device, with channels first or last.

        The other arguments have an entry for each clip. `ids` name the samples, and clips that share one of
        `episodes` do not count as independent. A call that is refused adds nothing.
        """
        check_checkpoint_names([checkpoint := str(checkpoint)])
        if ids is None and real is None and _count_ranks() > 1:
            raise Refused(
                "give ids: without them or real clips, a sample that the sampler repeats counts twice"
            )
        given = {
            "real": real,
            "ids": ids,
            "episodes": episodes,
            "datasets": datasets,
            "masks": masks,
            "poses": poses,
            "intrinsics": intrinsics,
            "prompts": prompts,
            "episode_metas": episode_metas,
        }
        entries: list[Entry] = []
        samples, sources = ChainMap({}, self._samples), ChainMap({}, self._sources)
        for sample, source, finite in pairs_of(generated, given, self._job.protocol.array_range):
            known, clip = without_content(sample), without_content(source)
            if sample.id:
                check_same_sample(samples.setdefault(sample.id, known), known)
                # A sampler's padding may reach one rank twice; `compute` tells that from a mistake.
                if (checkpoint, sample.id) in sources and _count_ranks() == 1:
                    if sources[checkpoint, sample.id] == clip:
                        continue
                    raise Refused(
                        f"{checkpoint} has another generation of {sample.id!r} already: "
                        "call reset(), name another checkpoint, or give each generation an id"
                    )
                sources[checkpoint, sample.id] = clip
            entries.append(self._scored(checkpoint, sample, source, may_fail=not finite))
        self._entries += entries
        self._samples |= samples.maps[0]
        self._sources |= sources.maps[0]

    def _scored(self, checkpoint: str, sample: Sample, source: Source, may_fail: bool) -> Entry:
        scorers = self._job.scorers
        if not any(sample.has(scorer.needs) for scorer in scorers.values() if scorer.score_names):
            raise Refused(f"no metric applies to this clip: {self._unmet([sample])[0]}")
        job = replace(
            self._job, store=self._store, samples=[sample], generations={checkpoint: {sample.id: source}}
        )
        plan = Plan(job)
        keys = {key: (task.role, name) for task in plan.tasks.values() for name, key in task.keys.items()}
        absent = {key for key in keys if not storage.find(job.store.uri_of(key))}
        with self._on_its_gpu():
            failures = self._executor.score(job, plan.units(absent, {}))
        for task in plan.tasks.values():
            if task.id in failures and not (may_fail and task.role == "generation"):
                raise Refused(f"cannot score {sample.id or 'the clip'}: {failures[task.id].reason}")
        # A user's metric may hold something that changes, such as the model in training.
        built_in = [name for name, scorer in scorers.items() if not scorer.code]
        lasting = [key for key, (role, name) in keys.items() if role != "generation" and name in built_in]
        lasting += [reference_key(name, plan.keys.contexts[sample.id][name], name) for name in built_in]
        return Entry(
            checkpoint=checkpoint,
            sample=without_content(sample),
            source=without_content(source),
            shape=self._shape_of(sample, source),
            keys=list(keys),
            lasting_keys=lasting,
            failure=failures.get(plan.tasks[checkpoint, sample.id].id),
            errors={key: failures[key] for key in keys.keys() & failures.keys()},
        )

    def _shape_of(self, sample: Sample, source: Source) -> Shape | None:
        """A generation that has a reference takes that one's length and size."""
        kind = Clip if sample.video else Generation
        return shape_of(sample.video or source, self._job.protocol, kind) if self._real_set else None

    def _unmet(self, samples: list[Sample]) -> list[str]:
        needs = {name: self._job.scorers[name].needs for name in self._named or self._job.scorers}
        unmet = {name: fields for name, fields in needs.items() if not any(s.has(fields) for s in samples)}
        return [
            f"{name} needs a {' and a '.join(fields)}.".replace("video", "real clip")
            for name, fields in unmet.items()
        ]

    def compute(self, gather: bool = True) -> Results:
        """The results of all clips since `reset`. It may be called at any time, and again.

        Under torch.distributed every rank must call it, and gets all ranks' results, or else `gather=False`.
        """
        entries = counted_once(self._gathered() if gather and _count_ranks() > 1 else [self._entries])
        if not entries:
            raise Refused("there is nothing to compute: call update() first")
        samples = list({entry.sample.id: entry.sample for entry in entries}.values())
        generations: Generations = defaultdict(dict)
        for entry in entries:
            generations[entry.checkpoint][entry.sample.id] = entry.source
        remarks = self._unmet(samples) if self._named else []
        real_set, said = fitted(self._real_set, usual(entry.shape for entry in entries), self._job.protocol)
        job = replace(self._job, store=self._store, samples=samples, generations=generations)
        job = replace(job, real_set=real_set, remarks=[*remarks, *said])
        driver, plan = Driver(self._executor), Plan(job)
        tasks = plan.real_tasks.values()
        self._real_keys = [key for t in tasks for name, key in t.keys.items() if not job.scorers[name].code]
        driver.computed = {task.id for task in plan.tasks.values()}
        for entry in entries:
            driver.failures |= entry.errors
            if entry.failure:
                driver.failures[plan.tasks[entry.checkpoint, entry.sample.id].id] = entry.failure
        with self._on_its_gpu():
            return driver.results(job)

    def _on_its_gpu(self) -> AbstractContextManager[object]:
        is_named = self._gpu is not None and self._job.device == "cuda"
        return sys.modules["torch"].cuda.device(self._gpu) if is_named else nullcontext()

    def _gathered(self) -> list[list[Entry]]:
        """Every rank's entries. Their records come into this rank's store."""
        keys = {key for entry in self._entries for key in entry.keys}
        records = {key: file.read() for key in keys if (file := storage.find(self._store.uri_of(key)))}
        ranks: list[Any] = [None] * _count_ranks()
        sys.modules["torch.distributed"].all_gather_object(ranks, (self._entries, records))
        for _, records in ranks:
            for key, content in records.items():
                self._store.put(key, content)
        return [entries for entries, _ in ranks]

    def reset(self) -> None:
        """Forgets every clip. The networks stay loaded, and the real clips' features are kept for a round."""
        keys = [*self._real_keys, *(key for entry in self._entries for key in entry.lasting_keys)]
        lasting = set(map(self._store.uri_of, keys))
        # A reset before a round as well as after it must not cost the real clips' records.
        for file in storage.list_files(self._store.uri).values() if self._entries else ():
            if file.uri not in lasting:
                storage.remove(file.uri)
        self._entries, self._samples, self._sources = [], {}, {}
