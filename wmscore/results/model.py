"""The results of a sweep, as an output folder holds them."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wmscore.errors import unknown
from wmscore.results.scores import Score
from wmscore.results.wording import number_format

SOURCES_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("checkpoint", "sample", "uri"), pa.string()),
        "files": pa.list_(pa.string()),
        **dict.fromkeys(("view", "version"), pa.string()),
    }
)


@dataclass(frozen=True, repr=False)
class Tables:
    """Arrow tables (each has `.to_pandas()` and `.to_pylist()`), and the content of run.json."""

    samples: pa.Table
    frames: pa.Table
    summary: pa.Table
    comparisons: pa.Table
    # Each sample's term in each overall figure, from which results of separate runs are compared.
    terms: pa.Table
    # The clips and camera paths that the report shows, and each finding's evidence.
    exhibits: Mapping[str, Any]
    run: Mapping[str, Any]
    # Where each clip's files are. Empty where the samples are no videos, or were never files.
    sources: pa.Table = field(default_factory=SOURCES_SCHEMA.empty_table)

    @cached_property
    def scores(self) -> dict[str, Score]:
        return {score["name"]: Score(**score) for score in self.run["scores"]}

    @cached_property
    def formats(self) -> dict[str, Callable[[float], str]]:
        """How each score's numbers are written."""
        return {name: number_format(score, self.overall_values[name]) for name, score in self.scores.items()}

    @cached_property
    def overall_values(self) -> dict[str, list[float | None]]:
        found = defaultdict(list)
        for row in where(self.summary, level="overall").select(["metric", "value"]).to_pylist():
            found[row["metric"]].append(row["value"])
        return found

    @cached_property
    def comparisons_by_score(self) -> dict[str, pa.Table]:
        scores = self.comparisons["metric"].combine_chunks().dictionary_encode()
        found = {
            name: self.comparisons.filter(pc.equal(scores.indices, i))
            for i, name in enumerate(scores.dictionary.to_pylist())
        }
        return defaultdict(self.comparisons.schema.empty_table, found)

    @property
    def best(self) -> str | None:
        """The best checkpoint, or None where none can be ranked."""
        return self.run["verdict"]["best"]

    @property
    def has_scores(self) -> bool:
        own = pc.is_in(self.summary["checkpoint"], pa.array(self.run["checkpoints"], pa.string()))
        return len(self.summary.filter(own)["value"].drop_null()) > 0

    def scalars(self, checkpoint: str | None = None) -> dict[str, float]:
        """A checkpoint's overall figures by score name, without the nulls. Default: the only or best one."""
        name = checkpoint or self.best or self.run["verdict"]["order"][0]
        figures = where(self.summary, checkpoint=name, level="overall").to_pylist()
        if not figures and name not in self.run["checkpoints"]:
            raise unknown("checkpoint", name, self.run["checkpoints"])
        return {figure["metric"]: figure["value"] for figure in figures if figure["value"] is not None}

    def __repr__(self) -> str:
        return f"<Results: {self.run['verdict']['answer']}>"


def where(table: pa.Table, **values: str | None) -> pa.Table:
    """The rows that have these values."""
    for column, value in values.items():
        table = table.filter(pc.equal(table[column], pa.scalar(value, pa.string())))
    return table
