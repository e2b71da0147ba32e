"""What a metric tells the tables and the verdict about its scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Aspect = Literal["intact", "following", "memory", "appearance", "realism", "steadiness"]

# The note with a generation's number of frames, where no reference fixes that.
LENGTH_NOTE = "length"


@dataclass(frozen=True)
class Column:
    """One score of a clip."""

    name: str
    better: Literal["higher", "lower"] | None
    description: str
    unit: str = ""
    # False where the score is of the generation alone, so that a frozen video may well win it.
    uses_reference: bool = True
    # "share" summarises the share of clips with a value, for events such as a collapse. "rate" is
    # the mean of zeros and ones, with a Wilson interval.
    summary: Literal["mean", "share", "rate"] = "mean"
    # What it measures, if it is the score to judge that by. The recommendation goes through the aspects.
    aspect: Aspect | None = None
    # The least difference between two checkpoints that matters, in the unit of its summary.
    margin: float = 0.0
    # Where even the leader is no better than this, the score tells nothing, and its step is skipped.
    chance: float | None = None
    # True where a frozen or dead clip wins it, so that it never decides.
    rewards_stillness: bool = False


@dataclass(frozen=True)
class FeatureSet:
    """Scores of a whole set of clips, named for the array of (rows, dimensions) in each clip's record."""

    array: str
    description: str
    frechet: str | None = None
    kernel: str | None = None
    rank: str | None = None
    # The kernel is (x·y / dimensions + offset) ** degree. This is its degree and its offset.
    polynomial: tuple[int, float] = (3, 1)
    # The Fréchet distance's covariances divide by the number of rows less this.
    ddof: int = 1

    @property
    def names(self) -> list[str]:
        return [name for name in (self.frechet, self.kernel, self.rank) if name]


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """A metric as the tables see it."""

    name: str
    columns: tuple[Column, ...] = ()
    feature_sets: tuple[FeatureSet, ...] = ()
    # Without --rank-by, its score picks the best ahead of other metrics' scores of the same aspect.
    ranks_first: bool = False
    # The notes that put a checkpoint's scores in doubt, each with its label in the leaderboard.
    flags: Mapping[str, str] = field(default_factory=dict)
    # The notes that must agree between checkpoints for a fair comparison, each with what it is of.
    conditions: Mapping[str, str] = field(default_factory=dict)
    # The names of its arrays of the commanded and the recovered camera's positions, for the report to draw.
    camera_paths: tuple[str, ...] = ()

    @property
    def score_names(self) -> list[str]:
        return [column.name for column in self.columns] + [n for s in self.feature_sets for n in s.names]
