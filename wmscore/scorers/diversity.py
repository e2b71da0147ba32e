"""How much a checkpoint's generations of one sample differ from seed to seed."""

from itertools import islice

import numpy as np

from wmscore import Column, Metric, Null, Pair, Record
from wmscore.schema import BETWEEN_SEEDS

NAME = "diversity"
_THUMBNAIL = (32, 32)
_MOST_FRAMES = 16


def score(pair: Pair) -> Record:
    import cv2

    clip = pair.generation
    if clip.length <= pair.context:
        return Record({NAME: Null("the clip has no frame after its context")})
    # Without a reference, seeds may differ in length, and must still be compared at the same times.
    step = -((pair.context - clip.length) // _MOST_FRAMES) if pair.reference else 4
    frames = islice(clip.frames(), pair.context, pair.context + step * _MOST_FRAMES, step)
    thumbnails = np.array([cv2.resize(frame, _THUMBNAIL, interpolation=cv2.INTER_AREA) for frame in frames])
    return Record(arrays={BETWEEN_SEEDS + NAME: thumbnails})


METRIC = Metric(
    name=NAME,
    score=score,
    variant="RMS difference between two seeds' 32×32 thumbnails of up to 16 frames, averaged over all pairs",
    columns=(Column(NAME, None, "Difference between a clip's seeds, in levels of 0 to 255"),),
    needs=("has_seeds",),
    core_seconds=0.05,
    order=90,
)
