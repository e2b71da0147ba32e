"""The shortest form of a metric: a function of two clips."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, Literal

import numpy as np

from wmscore.declarations import Aspect, Column
from wmscore.errors import Refused
from wmscore.metrics.arguments import as_array
from wmscore.schema import Null, Record
from wmscore.scorers.base import Metric
from wmscore.scorers.pair import Pair


def metric(
    *,
    better: Literal["higher", "lower"] | None,
    name: str = "",
    unit: str = "",
    version: int = 1,
    aspect: Aspect | None = None,
    margin: float = 0.0,
    rewards_stillness: bool = False,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes a metric of a function of `(generated, real)`, both RGB uint8 of shape (T, H, W, 3).

    It returns one number, or one for each frame; those are averaged over the frames after the context. A
    function of `generated` alone needs no reference. The first line of its docstring describes the score.
    `aspect`, `margin` and `rewards_stillness` give its part in the recommendation, as in `Column`.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        own_name = name or getattr(function, "__name__", repr(function)).lower()
        description = (function.__doc__ or "").strip().partition("\n")[0].rstrip(".") or own_name
        compares = _takes_two_clips(function)

        # It stays a function, which can be called in a test and travels to workers by its name.
        @wraps(function)
        def decorated(*clips: Any, **keywords: Any) -> Any:
            return function(*clips, **keywords)

        decorated.metric = Metric(  # type: ignore[attr-defined]
            name=own_name,
            score=partial(_score, decorated, own_name, compares),
            variant=description.replace("{", "{{").replace("}", "}}"),
            version=version,
            columns=(
                Column(
                    own_name,
                    better,
                    description,
                    unit,
                    uses_reference=compares,
                    aspect=aspect,
                    margin=margin,
                    rewards_stillness=rewards_stillness,
                ),
            ),
            needs=("video",) if compares else (),
        )
        return decorated

    return decorate


def _takes_two_clips(function: Callable[..., Any]) -> bool:
    """A second parameter with a default, such as a threshold, is not the reference unless it is `real`."""
    _, *others = inspect.signature(function).parameters.values()
    return bool(others) and (others[0].default is inspect.Parameter.empty or others[0].name == "real")


def _score(function: Callable[..., Any], name: str, compares: bool, pair: Pair) -> Record:
    clips = (pair.generation, pair.truth) if compares else (pair.generation,)
    # They are copies, so the function may write to them.
    returned = function(*(np.stack(list(clip.frames())) for clip in clips))
    values = as_array(f"what {name} returns", returned, "...").astype(np.float64)
    length = pair.generation.length
    if values.shape not in ((), (1,), (length,)):
        raise Refused(
            f"{name} must return one number, or one for each of {length} frames, not {values.shape}"
        )
    if values.shape != (length,):
        return Record({name: values.item()})
    # A mean over the frames that remain would flatter the checkpoint that spoiled the others.
    if not np.isfinite(values[pair.first_scored :]).all():
        return Record({name: Null("it is NaN or infinite on some frames", own_fault=True)})
    return pair.over_frames({name: values})
