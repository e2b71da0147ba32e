"""The settings that shape the verdict. Changing one recomputes no score."""

from collections.abc import Iterable, Sequence

from pydantic import Field

from wmscore.declarations import Declaration
from wmscore.errors import Refused, unknown
from wmscore.options import Options
from wmscore.results.scores import Score, declared_scores


class VerdictOptions(Options):
    topic = "The verdict"

    rank_by: str | None = Field(
        default=None,
        description="One score that picks the best checkpoint alone. Default: the best appearance among the "
        "checkpoints that stay intact, follow the action and remember.",
    )
    confidence: float = Field(
        default=0.95, ge=0.5, le=0.999, description="The level of intervals and of verdicts."
    )
    seed: int = Field(default=0, ge=0, description="Seeds the resampling behind the verdicts.")


class RaceOptions(Options):
    topic = "Finding the best for less"

    race: bool = Field(
        default=False,
        description="Score every checkpoint on a few episodes, drop those that are clearly out, and go on "
        "with twice as many. Only the finalists get every metric.",
    )
    finalists: int = Field(default=5, ge=1, description="How many checkpoints of a race get every metric.")
    race_margin: float = Field(
        default=0.01,
        ge=0,
        lt=1,
        description="A race also drops a checkpoint that cannot beat the leader by more than this share of "
        "its score.",
    )


def named_scores(name: str, scores: Sequence[Score]) -> list[Score]:
    """The score of that name, or else those of the metric of that name, provided they have a direction."""
    name = name.strip().lower()
    named = [s for s in scores if s.name == name] or [s for s in scores if s.metric == name]
    if not named:
        raise unknown("score among those computed", name, (s.name for s in scores if s.better))
    if not any(s.better for s in named):
        choices = ", ".join(s.name for s in scores if s.better)
        raise Refused(f"neither a higher nor a lower {name} is better; choose from {choices}")
    return [s for s in named if s.better]


def check_rank_by(options: VerdictOptions, declarations: Iterable[Declaration]) -> None:
    """Refuses a ranking that the requested metrics cannot give."""
    if options.rank_by is not None:
        named_scores(options.rank_by, declared_scores(declarations))
