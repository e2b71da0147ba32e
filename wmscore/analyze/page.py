"""report.html of one rollout: a sweep's page, with the rollout as its only checkpoint."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import pyarrow as pa

from wmscore.analyze.report import findings
from wmscore.analyze.rollout import Rollout
from wmscore.declarations import Aspect
from wmscore.engine.driver import results_of
from wmscore.errors import BadInput, Unavailable
from wmscore.report import footage
from wmscore.report.pages import Report
from wmscore.results.exhibit import exhibit
from wmscore.results.model import Tables
from wmscore.results.options import VerdictOptions
from wmscore.results.reduce import Reducer, Reduction
from wmscore.results.scoresheet import Request, Scoresheet
from wmscore.schema import REFERENCE, Identity, Outcome


def _results(sides: Mapping[str, Rollout], rollout: Rollout) -> Tables:
    sample = Identity(id=rollout.name, episode=rollout.name, episode_assumed=True)
    metrics = {metric.name: metric for metric in rollout.metrics if metric.name in rollout.run["metrics"]}
    sheet = Scoresheet(
        all_samples=[sample],
        rows=list(sides),
        metrics=list(metrics.values()),
        outcomes={(name, sample.id): Outcome("ok") for name in sides},
        scored={(name, metric): (sample.id,) for name in sides for metric in metrics},
        run=rollout.run,
    )

    def reduce(requests: Sequence[Request]) -> dict[Request, Reduction]:
        return {
            r: Reducer(metrics[r.metric], [sample], {})({sample.id: sides[r.checkpoint].records[r.metric]})
            for r in requests
        }

    results = results_of(sheet, VerdictOptions(), reduce)
    # One rollout has no interval, though a share of one clip would get one.
    figures = [row | {"ci_low": None, "ci_high": None} for row in results.summary.to_pylist()]
    return replace(results, summary=pa.Table.from_pylist(figures, results.summary.schema))


def _foremost(results: Tables) -> str | None:
    """The score that the player opens with: a failure if there is one, or else that of the first aspect."""
    values, scores = results.scalars(), results.scores.values()
    telling = (
        s.name for aspect in get_args(Aspect) for s in scores if s.aspect == aspect and values.get(s.name)
    )
    return next(telling, None)


def page(rollout: Rollout, reference: Rollout | None) -> bytes:
    """A real clip of the same path plays beside it, and is the row `(reference)`."""
    sides = {rollout.name: rollout} | ({REFERENCE: reference} if reference else {})
    results = _results(sides, rollout)
    shown = exhibit(results, rollout.name, list(sides), _foremost(results))
    try:
        video = footage.filmed(shown, None, lambda name: sides[name].source, rollout.protocol)
        shown = footage.with_video(shown, *video)
    except (BadInput, Unavailable) as error:
        shown |= {"problem": str(error)}

    def link(metric: str) -> dict[str, Any]:
        """To the first of its telling scores that has a value."""
        (found,) = (each for each in rollout.metrics if each.name == metric)
        score = next((name for name in (*found.phrases, *found.score_names) if name in shown["values"]), None)
        if score is None:
            return {"section": "problems"}
        return {"checkpoints": [rollout.name], "score": score, "sample": rollout.name, "label": score}

    measured = (metric.name for metric in rollout.metrics if metric.columns)
    evidence = {
        f"{title}: {sentence}.": [link(metric)]
        for metric, (title, sentence) in zip(measured, findings(rollout), strict=True)
    }
    rate = f" at {rollout.fps:.4g} a second" if rollout.fps else ""
    pose = f", commanded with {rollout.pose}" if rollout.pose else ""
    verdict = {"answer": f"One rollout of {rollout.n_frames} frames{rate}{pose}.", "findings": list(evidence)}
    return Report(
        replace(
            results,
            run={**results.run, "verdict": results.run["verdict"] | verdict},
            exhibits={**results.exhibits, "clips": [shown], "evidence": evidence},
        )
    ).html()
