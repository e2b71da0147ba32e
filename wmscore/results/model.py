"""The results of a sweep, as an output folder holds them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wmscore.errors import unknown
from wmscore.results.scores import Score


@dataclass(frozen=True, repr=False)
class Tables:
    """Arrow tables (each has `.to_pandas()` and `.to_pylist()`), and the content of run.json."""

    samples: pa.Table
    frames: pa.Table
    summary: pa.Table
    comparisons: pa.Table
    # Each sample's term in each overall figure, from which results of separate runs are compared.
    terms: pa.Table
    # The film strips and camera paths that the report shows.
    exhibits: Mapping[str, Any]
    run: Mapping[str, Any]

    @cached_property
    def scores(self) -> dict[str, Score]:
        return {score["name"]: Score(**score) for score in self.run["scores"]}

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
