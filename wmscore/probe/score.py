"""Runs saved files through the sweep: each file is a pair, and its record holds all of its items."""

from typing import Any

from wmscore import storage
from wmscore.engine.driver import Driver, check_destination
from wmscore.engine.executors.ray.session import Session
from wmscore.engine.job import Job
from wmscore.engine.progress import say
from wmscore.errors import Refused
from wmscore.inputs.generations import Generations
from wmscore.inputs.sample import Sample
from wmscore.probe.evidence import itemised
from wmscore.probe.layout import SUFFIXES, saved_files
from wmscore.probe.registry import METRICS
from wmscore.probe.settings import UNUSED, ProbeSettings
from wmscore.results.model import Results
from wmscore.results.options import check_rank_by
from wmscore.schema import BASELINES
from wmscore.scorers.setup import Setup
from wmscore.sweep.prepare import selected
from wmscore.sweep.settings import validated


def score_saved(**settings: Any) -> Results:
    """Takes the settings of `wmscore probe` by name, writes the output folder and returns the tables."""
    chosen = validated(ProbeSettings, settings)
    metrics = {n: metric for n, metric in METRICS.items() if not {n, "all"}.isdisjoint(chosen.metrics)}
    check_rank_by(chosen, metrics.values())
    generations = _generations(chosen)
    check_destination(chosen)
    names = sorted({name for files in generations.values() for name in files})
    job = Job(
        samples=[Sample(id=name, episode=name) for name in names],
        generations=generations,
        setup=Setup(metrics, chosen),
        options=chosen,
        verdict=chosen,
        settings=chosen.model_dump(mode="json", exclude=set(UNUSED)),
    )
    say(f"{len(generations)} checkpoints × {len(names)} files")
    with Session() as session:
        return Driver(session).run(job, retell=itemised)


def _generations(settings: ProbeSettings) -> Generations:
    with storage.refusing():
        storage.find(settings.saved, storage.BRIEF_PATIENCE_SECONDS)
        listed = storage.list_files(settings.saved)
    if settings.saved in (settings.out, settings.store_uri):
        raise Refused("--out and --store must not be the saved folder itself; a subfolder will do")
    own = tuple(
        f"{uri}/" for uri in (settings.out, settings.store_uri) if uri.startswith(f"{settings.saved}/")
    )
    found = saved_files(
        {path: file for path, file in listed.items() if not file.uri.startswith(own)}, settings.layout
    )
    if not found:
        raise Refused(f"{settings.saved} is not a folder that holds {', '.join(SUFFIXES)} files")
    if taken := found.keys() & set(BASELINES):
        raise Refused(f"the checkpoint {min(taken)} has the name of a baseline; rename it")
    checkpoints = selected("--checkpoints", list(found), settings.checkpoints)
    names = selected("--files", sorted({name for c in checkpoints for name in found[c]}), settings.files)
    return {c: {name: source for name, source in found[c].items() if name in names} for c in checkpoints}
