"""Whether a rollout stays the same scene, in the feature space of a frozen DINO encoder."""

import numpy as np

from wmscore import Metric, Pair, Record
from wmscore.scorers import dino
from wmscore.scorers.diagnostic import column, last_given

_MEANINGS = {
    "subject_consistency": "The mean of dino_first and dino_previous, as in VBench",
    "dino_first": "Cosine between the DINO class tokens of each frame and of the first",
    "dino_previous": "Cosine between the DINO class tokens of each frame and of the one before",
}


def score(pair: Pair) -> Record:
    classes, start = dino.encoded(pair, pair.generation)["classes"], last_given(pair.generation, pair.context)
    first, previous = (
        np.r_[np.full(start + 1, np.nan), dino.cosines(classes[start + 1 :], other).clip(0)]
        for other in (classes[start], classes[start:-1])
    )
    series = {"subject_consistency": (first + previous) / 2, "dino_first": first, "dino_previous": previous}
    return pair.over_frames(series, dino.NOT_FINITE)


METRIC = Metric(
    name="consistency",
    score=score,
    variant="{dino_model}, class token",
    columns=tuple(column(name, "higher", text, rewards_stillness=True) for name, text in _MEANINGS.items()),
    options=dino.METRIC.options,
    networks=dino.METRIC.networks,
    needs=(),
    core_seconds=dino.METRIC.core_seconds,
    order=23,
    title="Consistency",
    phrases={
        "dino_first": "DINO cosine {:.3f} with the first frame",
        "dino_previous": "{:.3f} from frame to frame",
    },
)
