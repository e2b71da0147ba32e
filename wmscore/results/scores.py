"""Every figure that the tables can hold, as it follows from the metrics' declarations."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from wmscore.declarations import Aspect, Declaration


@dataclass(frozen=True, kw_only=True)
class Score:
    name: str
    metric: str
    kind: Literal["mean", "rate", "share", "frechet", "kernel", "rank"]
    better: Literal["higher", "lower"] | None
    description: str
    unit: str = ""
    uses_reference: bool = True
    # As in Column.
    aspect: Aspect | None = None
    margin: float = 0.0
    chance: float | None = None
    rewards_stillness: bool = False

    @property
    def per_clip(self) -> bool:
        return self.kind in ("mean", "rate", "share")

    @property
    def sign(self) -> int:
        """The factor that makes larger values better; 0 without a direction."""
        return {"higher": 1, "lower": -1, None: 0}[self.better]


def declared_scores(declarations: Iterable[Declaration]) -> list[Score]:
    return [score for declaration in declarations for score in _scores_of(declaration)]


def _scores_of(declaration: Declaration) -> Iterator[Score]:
    metric = declaration.name
    for column in declaration.columns:
        share = column.summary == "share"
        yield Score(
            name=column.name,
            metric=metric,
            kind=column.summary,
            # A late collapse is better than an early one, but fewer collapses are better than more.
            better="lower" if share and column.better else column.better,
            description=f"Share of clips that have one: {column.description}"
            if share
            else column.description,
            unit="" if share else column.unit,
            uses_reference=column.uses_reference,
            aspect=column.aspect,
            margin=column.margin,
            chance=column.chance,
            rewards_stillness=column.rewards_stillness,
        )
    for features in declaration.feature_sets:
        distance = partial(Score, metric=metric, better="lower")
        if features.frechet:
            text = f"Fréchet distance: {features.description}"
            yield distance(name=features.frechet, kind="frechet", description=text, aspect="realism")
        if features.kernel:
            text = f"Kernel distance: {features.description}"
            aspect: Aspect | None = None if features.frechet else "realism"
            yield distance(name=features.kernel, kind="kernel", description=text, aspect=aspect)
        if features.rank:
            text = f"Effective rank: {features.description}"
            yield Score(
                name=features.rank,
                metric=metric,
                kind="rank",
                better=None,
                description=text,
                uses_reference=False,
            )
