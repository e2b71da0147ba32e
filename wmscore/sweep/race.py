"""A sweep that scores each checkpoint only until it is clearly out, and only the finalists in full."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from wmscore.engine.driver import Driver
from wmscore.engine.job import Job
from wmscore.engine.progress import say
from wmscore.errors import Refused
from wmscore.report.folder import Results
from wmscore.results.fairness import stopped_early, unequal_conditions
from wmscore.results.matrix import matrices
from wmscore.results.options import RaceOptions, named_scores
from wmscore.results.race import Field, Scores, raced
from wmscore.results.race_looks import Look, looks_at
from wmscore.results.recommendation import is_criterion, picking_scores
from wmscore.results.scores import Score, declared_scores
from wmscore.results.scoresheet import Scoresheet
from wmscore.results.wording import counted, listed


def is_race(job: Job, options: RaceOptions) -> bool:
    return options.race and len(job.checkpoints) > options.finalists


def looks_of(job: Job) -> list[Look]:
    generated = {id for clips in job.generations.values() for id in clips}
    return looks_at(
        [s.identity for s in job.samples if s.id in generated and not s.problem], job.verdict.seed
    )


def candidates_of(job: Job) -> list[Score]:
    """The scores that may pick, in turn: the first that has values does."""
    usable = [s for s in job.scorers.values() if any(sample.has(s.needs) for sample in job.samples)]
    if job.verdict.rank_by:
        found = named_scores(job.verdict.rank_by, declared_scores(job.scorers.values()))
    else:
        found = picking_scores(declared_scores(usable), [s.name for s in usable if s.ranks_first])
    if not (found and found[0].per_clip):
        why = f"{found[0].name} is a distance between whole sets" if found else "no metric here can pick"
        raise Refused(f"--race needs a score of each clip to rank by, and {why}; add one, or do not race")
    return [score for score in found if score.per_clip]


def deciding_metrics(job: Job, picking: Collection[Score]) -> list[str]:
    """With the checks of the files, which have no scores."""
    criteria = [] if job.verdict.rank_by else filter(is_criterion, declared_scores(job.scorers.values()))
    names = {score.metric for score in (*picking, *criteria)}
    return [name for name, scorer in job.scorers.items() if name in names or not scorer.score_names]


def _only(job: Job, samples: Mapping[str, Collection[str]]) -> Job:
    """With these samples of these checkpoints."""
    generations = {
        name: {id: clip for id, clip in clips.items() if id in samples[job.checkpoint_of(name)]}
        for name, clips in job.generations.items()
        if job.checkpoint_of(name) in samples
    }
    return replace(job, generations=generations)


class _Rounds:
    """Scores what the race asks for."""

    def __init__(self, driver: Driver, job: Job) -> None:
        self._driver, self._job, self._candidates = driver, job, candidates_of(job)
        self._tried = 1
        self._before: Mapping[str, Look] = {}
        self.sheet: Scoresheet

    def __call__(self, reached: Mapping[str, Look]) -> Scores:
        going_on = [look.episodes for name, look in reached.items() if look != self._before.get(name)]
        say(f"Race: {counted(len(going_on), 'checkpoint')}, on up to {counted(max(going_on), 'episode')}.")
        self._before = reached
        return self._scores(_only(self._job, {name: look.samples for name, look in reached.items()}))

    def _scores(self, job: Job) -> Scores:
        tried = self._candidates[: self._tried]
        scorers = {name: job.scorers[name] for name in deciding_metrics(job, tried)}
        self.sheet = sheet = self._driver.sheet(replace(job, scorers=scorers, baselines=False))
        found = {name: m for name, m in matrices(sheet, stopped_early(sheet)).items() if m.score.per_clip}
        picking = next((s.name for s in tried if s.name in found and found[s.name].can_rank), None)
        if picking is None and sheet.ids and self._tried < len(self._candidates):
            self._tried += 1
            return self._scores(job)
        return Scores(found, picking, sheet.ids, sheet.episodes, sheet.copies)


def _troubles(sheet: Scoresheet, checkpoint: str, look: Look) -> str:
    """A checkpoint may be out only because its files are wrong, and no table will show that."""
    outcomes = [sheet.outcomes[checkpoint, id] for id in sheet.ids if id in look.samples]
    reasons = [outcome.reason for outcome in outcomes if outcome.status != "ok"]
    flags = [label for label, flagged in sheet.flagged.items() if checkpoint in flagged]
    lacks = f" It lacked {counted(len(reasons), 'sample')}: {reasons[0]}." if reasons else ""
    return lacks + (f" Its flags: {listed(flags)}." if flags else "")


def _described(job: Job, field: Field, sheet: Scoresheet) -> dict[str, Any]:
    reached, dropped = {name: field.looks[place] for name, place in field.reached.items()}, field.dropped()
    for name, left in dropped.items():
        left["reason"] += _troubles(sheet, name, reached[name])
    scored = _only(job, {name: look.samples for name, look in reached.items()})
    return {
        "score": field.scores.picking,
        "margin": field.options.race_margin,
        "checkpoints": list(reached),
        "finalists": field.finalists,
        "looks": [
            {
                "episodes": look.episodes,
                "samples": len(look.samples),
                "checkpoints": sum(own.episodes >= look.episodes for own in reached.values()),
            }
            for look in field.looks
        ],
        "clips": sum(map(len, scored.generations.values())),
        "of_clips": sum(map(len, job.generations.values())),
        "dropped": dropped,
    }


def _remarks(sheet: Scoresheet, field: Field) -> Sequence[str]:
    troubled = [
        name
        for name, place in field.reached.items()
        if name not in field.finalists and _troubles(sheet, name, field.looks[place])
    ]
    said = [f"The race dropped {listed(troubled, 3)}, with clips missing, failed or flagged."]
    return [*said * bool(troubled), *unequal_conditions(sheet)]


def race(driver: Driver, job: Job, options: RaceOptions) -> Results:
    rounds = _Rounds(driver, job)
    with driver.in_rounds(job):
        field = raced(list(job.checkpoints), looks_of(job), rounds, options, job.verdict)
        say(f"Race: the finalists get every metric: {listed(field.finalists)}.")
        final = _only(job, dict.fromkeys(field.finalists, frozenset(sample.id for sample in job.samples)))
        driver.score(final)
    final = replace(final, remarks=[*job.remarks, *_remarks(rounds.sheet, field)])
    return driver.results(final, {"race": _described(job, field, rounds.sheet)})
