"""Errors in latent spaces that the checkpoints themselves define.

An encoder that shrinks or collapses its latents has a small error whatever it predicts.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from wmscore.probe.items import Items

# By checkpoint, file name and metric.
Found = Mapping[tuple[str, str, str], Items]

# An effective rank under this is a collapse where a rival's is several times as high,
_FEW_DIMENSIONS, _RIVAL_FACTOR = 3, 4
# and one under this also where the predictions are no better than standing still.
_ONE_DIMENSION = 1.5


def collapsed(found: Found) -> dict[str, str]:
    """The checkpoints whose encoder has collapsed, and what shows it."""
    ranks = {key[:2]: items.values["rankme"][0] for key, items in found.items() if "rankme" in items.values}
    errors = {key[:2]: items.values for key, items in found.items() if "frozen_error" in items.values}
    useless = {c for (c, _), e in errors.items() if e["rollout_error"].mean() >= e["frozen_error"].mean()}
    reasons = {c: "its latents never change" for (c, _), e in errors.items() if not e["frozen_error"].any()}
    # With a single step, no checkpoint's latents change.
    reasons = {c: text for c, text in reasons.items() if len(reasons) < len({c for c, _ in errors})}
    for (checkpoint, name), rank in ranks.items():
        highest = max(other for (_, of_file), other in ranks.items() if of_file == name)
        if rank < _FEW_DIMENSIONS and _RIVAL_FACTOR * rank < highest:
            reasons[checkpoint] = f"its RankMe is {rank:.1f}, and a rival's {highest:.1f}"
        elif rank < _ONE_DIMENSION and checkpoint in useless:
            reasons[checkpoint] = f"its RankMe is {rank:.1f}, and its error no lower than its frozen_error"
    return reasons


def share_a_space(found: Found) -> bool:
    """Whether the real latents are the same for every checkpoint, as those of a frozen encoder are."""
    frozen_errors = defaultdict(list)
    for (_, name, _), items in found.items():
        for id, error in zip(items.ids, items.values.get("frozen_error", ()), strict=False):
            frozen_errors[name, id].append(error)
    return all(np.ptp(errors) <= 0.01 * max(errors) for errors in frozen_errors.values())


def with_relative_errors(found: Found, void: Mapping[str, str]) -> Found:
    """Adds `relative_error`, which no scaling of the latents changes. The `void` checkpoints have NaN."""

    def extended(checkpoint: str, items: Items) -> Items:
        error, frozen = items.values["rollout_error"], items.values["frozen_error"]
        terms = np.full(len(error), np.nan)
        if checkpoint not in void and frozen.any():
            # It is a ratio of means, so an episode's term is the ratio plus the episode's influence on it.
            ratio = error.mean() / frozen.mean()
            terms = ratio + (error - ratio * frozen) / frozen.mean()
        return replace(items, values={"relative_error": terms, **items.values})

    return {key: extended(key[0], x) if "frozen_error" in x.values else x for key, x in found.items()}
