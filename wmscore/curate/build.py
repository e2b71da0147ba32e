"""From the pool to the finished benchmark."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from wmscore import storage
from wmscore.curate.export import export
from wmscore.curate.selection import Selection
from wmscore.curate.settings import CurateSettings
from wmscore.curate.survey import Survivor, survey
from wmscore.engine.executors.ray.executor import RayExecutor
from wmscore.engine.progress import say
from wmscore.errors import BadInput, Refused, WmscoreError
from wmscore.inputs.benchmarks import SPLIT_FILE, read_benchmark
from wmscore.inputs.sample import Sample
from wmscore.storage import File

T = TypeVar("T")

MANIFEST_FILE = "benchmark_manifest.json"
OFFSETS_FILE = "arm_visibility_v4.json"
_FORMAT = 1


def curate(settings: CurateSettings) -> dict[str, Any]:
    """Writes the benchmark, and returns its manifest."""
    recipe = settings.model_dump(mode="json", exclude={"out", "workers"})
    with storage.refusing():
        pool, files = _read_pool(settings)
        _check_out(settings.out, recipe)
    with RayExecutor() as executor, executor.ray():
        executor.check_visible([uri for uri in (settings.pool, settings.out) if not storage.is_remote(uri)])
        from wmscore.engine.executors.ray.mapping import results_of

        run = partial(results_of, workers=settings.workers or executor.hardware("cpu").cores or 1)
        say(f"Looking for the arm in {len(pool)} clips")
        surveyed = run([partial(_or_reason, survey, sample, settings) for sample in pool])
        survivors = [found for found in surveyed if isinstance(found, Survivor)]
        rejected = {s.id: found for s, found in zip(pool, surveyed, strict=True) if isinstance(found, str)}
        if len(survivors) < settings.samples:
            raise Refused(
                f"--samples is {settings.samples}, but only {len(survivors)} of the {len(pool)} clips pass; "
                f"{min(rejected)} fails since {rejected[min(rejected)]}"
            )
        selection = Selection(survivors, settings.samples, settings.seed)
        say(f"{len(survivors)} pass; writing {settings.samples}")
        chosen, replacements = _export_all(selection, files, settings, run)
    manifest = {
        "format": _FORMAT,
        "settings": recipe,
        "samples": len(chosen),
        "datasets": {
            dataset: {
                "pool": count,
                "survivors": sum(s.sample.dataset == dataset for s in survivors),
                "exported": sum(s.sample.dataset == dataset for s in chosen),
            }
            for dataset, count in Counter(sample.dataset for sample in pool).items()
        },
        "trims": {s.sample.id: s.start for s in chosen if s.start},
        "replacements": replacements,
        "rejected": rejected,
    }
    fields = ("embodiment", "dataset", "episode", "camera")
    # The split file comes last: with it the folder is a finished benchmark.
    for name, content in {
        MANIFEST_FILE: manifest,
        OFFSETS_FILE: {s.sample.id: s.start for s in chosen},
        SPLIT_FILE: {"samples": [{field: getattr(s.sample, field) for field in fields} for s in chosen]},
    }.items():
        storage.write(f"{settings.out}/{name}", json.dumps(content, indent=1, ensure_ascii=False).encode())
    return manifest


def _read_pool(settings: CurateSettings) -> tuple[list[Sample], dict[str, dict[str, File]]]:
    """Also each sample's files, by its id and their names."""
    storage.find(settings.pool, storage.BRIEF_PATIENCE_SECONDS)
    listed = storage.list_files(settings.pool)
    pool = read_benchmark(settings.pool) if listed else None
    if pool is None or pool.kind != "wm4vla":
        raise Refused(f"the pool {settings.pool} must be a folder that holds DATASET/EPISODE/CAMERA/rgb.mp4")
    if settings.samples > len(pool.samples):
        raise Refused(f"--samples is {settings.samples}, but the pool has only {len(pool.samples)} clips")
    files: dict[str, dict[str, File]] = defaultdict(dict)
    for path, file in listed.items():
        files[path.rpartition("/")[0]][file.name] = file
    return pool.samples, files


def _check_out(out: str, recipe: Mapping[str, Any]) -> None:
    """Only the same command may write over an earlier one's files, finished or not."""
    storage.check_writable(out)
    claim, content = f"{out}/.curated", json.dumps(recipe).encode()
    earlier = storage.find(claim)
    if storage.list_files(out) and not (earlier and earlier.read() == content):
        raise Refused(f"{out} holds files that this command did not write; choose an empty folder")
    storage.write(claim, content)


def _or_reason(function: Callable[..., T], *arguments: Any) -> T | str:
    try:
        return function(*arguments)
    except BadInput as error:
        return str(error)


def _export_all(
    selection: Selection,
    files: Mapping[str, Mapping[str, File]],
    settings: CurateSettings,
    run: Callable[[Sequence[Callable[[], Any]]], list[Any]],
) -> tuple[list[Survivor], list[dict[str, str]]]:
    def call(survivor: Survivor) -> Callable[[], str | None]:
        name, window = survivor.sample.id, range(survivor.start, survivor.start + settings.frames)
        return partial(_or_reason, export, files[name], window, f"{settings.out}/{name}")

    chosen, replacements, waiting = [], [], selection.medoids
    while waiting:
        tried, waiting = waiting, []
        for survivor, reason in zip(tried, run([call(survivor) for survivor in tried]), strict=True):
            if reason is None:
                chosen.append(survivor)
            elif spare := selection.instead_of(survivor):
                waiting.append(spare)
                replacements.append({"failed": survivor.sample.id, "reason": reason, "by": spare.sample.id})
            else:
                raise WmscoreError(
                    f"no clip is left to replace {survivor.sample.id} ({reason}); "
                    "ask for fewer --samples, in an empty folder"
                )
    return sorted(chosen, key=lambda survivor: survivor.sample.id), replacements
