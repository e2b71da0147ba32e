"""Saved files through the engine: each file is a pair, and its record holds all of its items."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from wmscore import storage
from wmscore.engine.driver import Driver, results_of
from wmscore.engine.executors.ray.executor import RayExecutor
from wmscore.engine.job import build_job
from wmscore.engine.progress import say
from wmscore.errors import Refused
from wmscore.inputs.generations import Generations, check_checkpoint_names, files_in_folder
from wmscore.inputs.layouts import Layout
from wmscore.inputs.names import select
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import Source
from wmscore.probe.scoresheet import sheet_of_items
from wmscore.probe.settings import ProbeSettings
from wmscore.report.folder import Results
from wmscore.results.reduce import Reducer, Reduction
from wmscore.results.scoresheet import Request
from wmscore.storage import File

SUFFIXES = (".npz", ".safetensors", ".parquet")
ONLY_NAME = "saved"


def score_saved(**settings: Any) -> Results:
    """Takes the settings of `wmscore probe` by name, writes the output folder and returns the tables."""
    chosen = ProbeSettings.checked(settings)
    # The order decides which of them ranks.
    metrics = sorted(
        chosen.metrics_for(None), key=lambda metric: list(chosen.registry.built_in).index(metric.name)
    )
    generations = _generations(chosen)
    names = sorted({name for files in generations.values() for name in files})
    samples = [Sample(id=name, episode=name) for name in names]
    with RayExecutor() as executor:
        job = build_job(chosen, metrics, executor.device, samples=samples, generations=generations)
        say(f"{len(generations)} checkpoints × {len(names)} files")
        sheet, records = sheet_of_items(*Driver(executor).records(job))
    items = {sample.id: sample for sample in sheet.all_samples}

    def reduce(requests: Sequence[Request]) -> dict[Request, Reduction]:
        return {
            r: Reducer(job.scorers[r.metric], [items[id] for id in r.samples], {})(records[r[:2]])
            for r in requests
        }

    results = results_of(sheet, job.verdict, reduce)
    results.save(chosen.out)
    return results


def _generations(settings: ProbeSettings) -> Generations:
    with storage.refusing():
        storage.find(settings.saved, storage.BRIEF_PATIENCE_SECONDS)
        listed = files_in_folder(settings.saved, (settings.out, settings.store_uri))
    if settings.saved in (settings.out, settings.store_uri):
        raise Refused("--out and --store must not be the saved folder itself; a subfolder will do")
    found = saved_files(listed, settings.layout)
    if not found:
        raise Refused(f"{settings.saved} is not a folder that holds {', '.join(SUFFIXES)} files")
    check_checkpoint_names(found)
    checkpoints = select("--checkpoints", found, settings.checkpoints)
    names = select("--files", sorted({name for c in checkpoints for name in found[c]}), settings.files)
    return {c: {name: source for name, source in found[c].items() if name in names} for c in checkpoints}


def saved_files(files: Mapping[str, File], layout: str | None) -> Generations:
    """By checkpoint, then by name. By default a folder is a checkpoint, or else, without folders, a file."""
    usable = {path: file for path, file in files.items() if file.suffix in SUFFIXES}
    if layout is None:
        layout = "{checkpoint}/{name}" if any("/" in path for path in usable) else "{checkpoint}"
    if layout.count("{checkpoint}") != 1 or layout.count("{name}") > 1:
        raise Refused(f"--layout must hold {{checkpoint}} once, and may hold {{name}} once, not {layout!r}")
    pattern = Layout(layout, known=("checkpoint", "name"), suffixes=SUFFIXES)
    found: Generations = defaultdict(dict)
    for path, file in usable.items():
        # The layout may be written with the extension or without it.
        readings = pattern.readings(posixpath.splitext(path)[0], spanning=["checkpoint"])
        if readings and not readings[0].folder and pattern.suffix in ("", file.suffix):
            checkpoint, name = readings[0].fields["checkpoint"], readings[0].fields.get("name", ONLY_NAME)
            if other := found[checkpoint].get(name):
                raise Refused(
                    f"{other.uri} and {file.uri} are both {name} of {checkpoint}; choose with --layout"
                )
            found[checkpoint][name] = Source.of(file)
    if usable and not found:
        raise Refused(f"no file fits --layout {layout}; there is {next(iter(usable))}")
    return dict(found)
