"""Whether things move as they do in the reference, whatever they look like."""

from itertools import islice

import numpy as np

from wmscore import Clip, Column, Metric, Null, Pair, Record
from wmscore.scorers.diagnostic import last_given
from wmscore.scorers.pair import Arrays


def score(pair: Pair) -> Record:
    from wmscore.rollout.point_tracks import Tracks, follow_points
    from wmscore.rollout.track_errors import track_errors

    start = last_given(pair.generation, pair.context)
    if pair.generation.length < start + 2:
        return METRIC.unmeasured(Null("the clip has no frame after the one in which the points start"))

    def tracks(clip: Clip) -> Arrays:
        return follow_points(islice(clip.frames(), start, None))._asdict()

    found = track_errors(
        Tracks(**pair.reference_arrays(METRIC.name, tracks)), Tracks(**tracks(pair.generation))
    )
    still = Null("the reference stands still")
    unrelated = still if found.ratio is None else Null("no lag makes the two motions alike")
    scores: dict[str, float | Null] = {
        "motion_error": found.error,
        "stalled": found.stalled_from is not None,
        "scene_lost": found.lost_from is not None,
        "motion_ratio": still if found.ratio is None else found.ratio,
        "motion_lag": unrelated if found.lag is None else found.lag,
    }
    events = {"stalled": found.stalled_from, "scene_lost": found.lost_from}
    notes = {name: f"from frame {start + frame}" for name, frame in events.items() if frame is not None}
    return Record(
        scores, {"motion_error": np.r_[np.full(start + 1, np.nan), found.frame_errors]}, notes=notes
    )


METRIC = Metric(
    name="motion",
    score=score,
    variant="a grid of points, followed from the last context frame by DIS flow",
    columns=(
        Column(
            "motion_error",
            "lower",
            "Distance between generated and real point tracks, over how far the real ones move: "
            "0 is exact, and a frozen clip has 1",
            aspect="following",
            margin=0.05,
            chance=0.6,
        ),
        Column(
            "stalled",
            "lower",
            "Share of clips that come to a stand while the reference moves on",
            summary="rate",
            aspect="intact",
            margin=0.25,
        ),
        Column(
            "scene_lost",
            "lower",
            "Share of clips that turn blank, to noise or to another scene",
            summary="rate",
            aspect="intact",
            margin=0.1,
        ),
        Column("motion_ratio", None, "How far points travel, over how far the reference's do; 1 is right"),
        Column("motion_lag", None, "How late the motion is; negative if early", "frames"),
    ),
    core_seconds=0.15,
    suite="wm4vla",
    order=0,
)
