"""How the picture decays along a rollout."""

from wmscore import Metric, Null, Pair, Record
from wmscore.scorers.diagnostic import column, flow_of, or_null, too_short

_COLUMNS = (
    column(
        "collapse_frame",
        "lower",
        "First frame of a large and lasting loss of sharpness",
        summary="share",
        aspect="intact",
        margin=0.1,
    ),
    column(
        "quality_slope_unzoomed", "higher", "quality_slope_percent, less what magnification explains", "%"
    ),
    column("quality_slope_percent", None, "Change of sharpness per frame, over the starting sharpness", "%"),
    column("quality_slope", None, "Change per frame of sharpness, the variance of the Laplacian"),
    column("quality_r", None, "Correlation of sharpness with time"),
    column(
        "brightness_drift", None, "Change of the mean grey level from first frame to last, by a fitted line"
    ),
    column("saturation_drift", None, "The same for the mean saturation, from 0 to 255"),
    column("noise_drift", None, "The same for the deviation of noise, in grey levels"),
    column("frozen_share", None, "Share of frames that repeat the one before"),
    column("freeze_frame", None, "The frame from which the picture stands still to the end", summary="share"),
)


def score(pair: Pair) -> Record:
    from wmscore.rollout.decay import (
        LASTING_FRAMES,
        MIN_FRAMES,
        frame_statistics,
        line_through,
        quality_decay,
    )

    if nulls := too_short(pair, _COLUMNS, MIN_FRAMES):
        return Record(nulls)
    statistics = frame_statistics(pair.generation.frames())
    found = quality_decay(statistics, pair.generation.once(flow_of).zoom)
    levels = {name: getattr(statistics, name) for name in ("brightness", "saturation", "noise")}
    n_pairs = pair.generation.length - 1
    scores = {
        "collapse_frame": or_null(found.collapse_frame, "no collapse"),
        "quality_slope_unzoomed": or_null(found.unzoomed_slope_percent, "it starts blank", own_fault=True),
        "quality_slope_percent": or_null(found.slope_percent, "it starts blank", own_fault=True),
        "quality_slope": found.sharpness.slope,
        "quality_r": or_null(found.sharpness.r, "sharpness never varies"),
        **{f"{name}_drift": n_pairs * line_through(series).slope for name, series in levels.items()},
        "frozen_share": float(statistics.frozen[1:].mean()),
        "freeze_frame": or_null(found.freeze_frame, "it does not freeze"),
    }
    if n_pairs < LASTING_FRAMES:
        # A plain null would count as an event that did not happen.
        unseen = Null(f"a lasting change takes {LASTING_FRAMES + 1} frames to show", own_fault=True)
        scores |= {"collapse_frame": unseen, "freeze_frame": unseen}
    return Record(scores, {"sharpness": statistics.sharpness, **levels})


METRIC = Metric(
    name="quality",
    score=score,
    variant="variance of the Laplacian",
    columns=_COLUMNS,
    needs=(),
    core_seconds=0.2,
    suite="rollout",
    order=14,
    title="Quality",
    phrases={
        "collapse_frame": "collapses at frame {:.0f}",
        "freeze_frame": "freezes at frame {:.0f}",
        "quality_slope_unzoomed": "sharpness changes by {:+z.2f}% a frame",
    },
)
