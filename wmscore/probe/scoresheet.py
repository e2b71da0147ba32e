"""From the records of whole files to a scoresheet of single episodes and test rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wmscore.declarations import Declaration
from wmscore.engine.driver import Records
from wmscore.errors import Refused
from wmscore.probe.items import Items
from wmscore.probe.latent_spaces import Found, collapsed, share_a_space, with_relative_errors
from wmscore.probe.metrics import NULLS
from wmscore.results.scoresheet import Scoresheet
from wmscore.schema import Identity, Null, Outcome, Record


def sheet_of_items(
    whole: Scoresheet, of_files: Records
) -> tuple[Scoresheet, dict[tuple[str, str], dict[str, Record]]]:
    """Also the items' records, by checkpoint and metric. A file's name becomes the dataset of its items."""
    files, checkpoints, run = whole.outcomes, whole.checkpoints, whole.run
    found: Found = {
        (checkpoint, name, metric): Items.from_record(record)
        for (checkpoint, name), by_metric in of_files.items()
        for metric, record in by_metric.items()
        if record.arrays
    }
    if of_files and not found and not run["errors"]:
        raise Refused(f"no file has the arrays for --metrics {','.join(m.name for m in whole.metrics)}")
    metrics = [metric for metric in whole.metrics if any(key[2] == metric.name for key in found)]
    collapses, remarks = collapsed(found), list(_different_tasks(found))
    spaces_differ = not share_a_space(found)
    if collapses or spaces_differ or run["settings"]["rank_by"] == "relative_error":
        found = with_relative_errors(found, collapses)
        metrics = [_won_by_stillness(metric, "rollout_error") for metric in metrics]
    if spaces_differ:
        remarks.append(
            "The checkpoints' latent spaces differ, so compare relative_error and not rollout_error."
        )
    if collapses:
        # One metric's records carry the flag.
        carrier = next(m for m in reversed(metrics) if {"rankme", "frozen_error"} & set(m.score_names))
        metrics[metrics.index(carrier)] = replace(carrier, flags={"collapsed": "collapsed encoder"})

    samples: dict[str, Identity] = {}
    records: dict[tuple[str, str], dict[str, Record]] = defaultdict(dict)
    held = set()
    for (checkpoint, name, metric), items in found.items():
        for item, episode, record in _one_by_one(items):
            id = f"{name}/{item}"
            samples[id] = Identity(id=id, episode=episode, dataset=name)
            is_flagged = checkpoint in collapses and metric == carrier.name
            notes = {"collapsed": collapses[checkpoint]} if is_flagged else {}
            records[checkpoint, metric][id] = replace(record, notes=notes)
            held.add((checkpoint, id))
    # A file that no checkpoint has in a usable form stands for its items.
    troubled = {name for (_, name), of_file in files.items() if of_file.status == "failed"}
    for name in troubled - {sample.dataset for sample in samples.values()}:
        samples[name] = Identity(id=name, episode=name, dataset=name)
    _fill_gaps(records, held)

    def outcome(checkpoint: str, sample: Identity) -> Outcome:
        of_file = files[checkpoint, str(sample.dataset)]
        lacking = of_file.status == "ok" and (checkpoint, sample.id) not in held
        return Outcome("missing", "another checkpoint's file has it") if lacking else of_file

    sheet = Scoresheet(
        all_samples=list(samples.values()),
        rows=checkpoints,
        metrics=metrics,
        outcomes={(c, sample.id): outcome(c, sample) for c in checkpoints for sample in samples.values()},
        scored={key: tuple(by_id) for key, by_id in records.items()},
        has_clips=False,
        run={
            **run,
            "protocol": {"name": "probe"},
            "metrics": {metric.name: run["metrics"][metric.name] for metric in metrics},
            "warnings": [*run["warnings"], *remarks],
        },
    )
    return sheet, records


def _won_by_stillness(metric: Declaration, score: str) -> Declaration:
    columns = (replace(column, rewards_stillness=column.name == score) for column in metric.columns)
    return replace(metric, columns=tuple(columns))


def _one_by_one(items: Items) -> Iterator[tuple[str, str, Record]]:
    for i, (id, episode) in enumerate(zip(items.ids.tolist(), items.episodes.tolist(), strict=True)):
        scores = {
            column: NULLS[column] if np.isnan(values[i]) else values[i]
            for column, values in items.values.items()
        }
        yield id, episode, Record(scores, {column: steps[i] for column, steps in items.steps.items()})


def _fill_gaps(records: dict[tuple[str, str], dict[str, Record]], held: set[tuple[str, str]]) -> None:
    """A checkpoint that did not save what another did is incomplete in those columns."""
    columns: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for (_, metric), by_id in records.items():
        for id, record in by_id.items():
            columns[id][metric].update(record.scores)
    unsaved = Null("its file lacks the arrays for it", own_fault=True)
    for checkpoint, id in held:
        for metric, names in columns[id].items():
            own = records[checkpoint, metric].get(id, Record())
            if len(own.scores) < len(names):
                records[checkpoint, metric][id] = replace(
                    own, scores={**dict.fromkeys(names, unsaved), **own.scores}
                )


def _different_tasks(found: Found) -> Iterator[str]:
    """Checkpoints are paired row by row, which means little unless the rows ask the same."""
    askers: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for (checkpoint, name, metric), items in found.items():
        askers[name, metric].setdefault(items.task, checkpoint)
    differing = {name: list(by_task.values()) for (name, _), by_task in askers.items() if len(by_task) > 1}
    for name, (first, second, *_) in differing.items():
        yield (
            f"In {name}, {first} and {second} were not given the same task: "
            "their labels, goals or horizon differ, or come in another order."
        )
