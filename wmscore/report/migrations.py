"""Output folders of earlier formats, as the current one."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any, TypeVar

import pyarrow as pa

from wmscore.results.exhibit import exhibit
from wmscore.results.model import Tables, where

T = TypeVar("T", bound=Tables)

# Every reason for which the release that wrote format 1 held a null against the generation.
_OWN_FAULTS = re.compile(
    r"the camera never moved|tracking was lost|the picture never left|it starts blank|a lasting change takes"
    r"|it needs \d+ frames, and|the generation's features|features of shape|its file lacks|.* steps\) need"
)
_EXCEPTION = "reprojection_px", "the camera never moved"


def from_format_1(results: T) -> T:
    """Its terms do not say whose fault a null was. The samples' table has the reasons."""
    complete = {
        (row["checkpoint"], row["metric"])
        for row in where(results.summary, level="overall").to_pylist()
        if row["complete"]
    }
    terms, checkpoints = results.terms.to_pylist(), results.run["checkpoints"]
    measured = {
        (row["sample"], score)
        for row in terms
        for score in results.scores
        if row["checkpoint"] in checkpoints and row[score] is not None
    }
    blamed: dict[tuple[str, str], list[str]] = defaultdict(lambda: list(results.scores))
    for row in results.samples.select(["checkpoint", "sample", "status", "nulls"]).to_pylist():
        if row["status"] == "ok":
            lines = (line.partition(": ") for line in (row["nulls"] or "").splitlines())
            own = [
                name
                for names, _, reason in lines
                for name in names.split(", ")
                if _OWN_FAULTS.match(reason) and (name, reason) != _EXCEPTION
            ]
            # The run had a rival's value there, and still called the checkpoint complete.
            blamed[row["checkpoint"], row["sample"]] = [
                name
                for name in own
                if (row["sample"], name) not in measured or (row["checkpoint"], name) not in complete
            ]
    faults = pa.array([blamed[row["checkpoint"], row["sample"]] for row in terms], pa.list_(pa.string()))
    run = {"errors": {}, **results.run, "verdict": _by_one_score(results)}
    results = replace(results, terms=results.terms.append_column("faults", faults), run=run)
    return replace(results, exhibits=_with_stills(results))


def _with_stills(results: Tables) -> dict[str, Any]:
    """Its exhibits have film strips in place of videos, and its findings no evidence."""
    clips = []
    for shown in (*results.exhibits["worst"], *results.exhibits["regressions"]):
        strips = shown["strips"][::-1]
        found = exhibit(results, shown["sample"], [strip["checkpoint"] for strip in strips], shown["score"])
        clips.append(found | {"stills": [strip["jpeg"] for strip in strips]})
    return {"clips": clips, "evidence": {}, "leaders": [], "paths": results.exhibits["paths"]}


def _by_one_score(results: Tables) -> dict[str, Any]:
    """Its verdict knew no aspects."""
    verdict = results.run["verdict"]
    figures = where(results.summary, level="overall", metric=verdict["rank_by"]).to_pylist()
    ranks = {figure["checkpoint"]: figure["rank"] for figure in figures if figure["rank"]}
    return {**verdict, "by_aspects": False, "ranks": ranks, "too_still": {}, "aspects": [], "steps": []}
