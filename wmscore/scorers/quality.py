"""How the picture decays along a rollout."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from wmscore import Clip, Metric, Null, Pair, Record
from wmscore.scorers.camera import OverlayOptions, tracks_since
from wmscore.scorers.commanded import Commanded, PoseOptions, commanded
from wmscore.scorers.diagnostic import (
    column,
    failing_frame,
    failure,
    flow_of,
    from_frame_zero,
    last_given,
    or_null,
    too_short,
)

if TYPE_CHECKING:
    from wmscore.rollout.decay import Decay, FrameStatistics

_COLUMNS = (
    failure("collapse_frame", description="First frame of lasting blur, noise or blankness"),
    failure("decay_frame", description="First frame whose look has drifted further than real clips' do"),
    failure("still_frame", description="First frame of a long standstill, where motion was expected"),
    failure("zoom_frame", description="First frame of a mere zoom: the picture is flat, with no parallax"),
    column(
        "decay",
        "lower",
        "Drift of exposure, contrast, colour and sharpness from the start, as a log ratio",
        aspect="appearance",
        margin=0.1,
    ),
    column(
        "quality_slope_unzoomed", None, "Change of sharpness per frame, less what magnification explains", "%"
    ),
    column("quality_slope_percent", None, "Change of sharpness per frame, over the starting sharpness", "%"),
    column("quality_slope", None, "Change per frame of sharpness, the variance of the Laplacian"),
    column("quality_r", None, "Correlation of sharpness with time"),
    column("brightness_drift", None, "The last frame's mean grey level, less the first's"),
    column("saturation_drift", None, "The last frame's mean saturation, from 0 to 255, less the first's"),
    column("noise_drift", None, "The last frame's deviation of noise, in grey levels, less the first's"),
    column("frozen_share", None, "Share of frames that repeat the one before"),
    column("freeze_frame", None, "The frame from which the picture repeats to the end", summary="share"),
)


class QualityOptions(OverlayOptions, PoseOptions):
    pass


def _measured(clip: Clip, start: int) -> tuple[FrameStatistics, Decay]:
    from wmscore.rollout.decay import frame_statistics, quality_decay

    statistics = frame_statistics(islice(clip.frames(), start, None))
    return statistics, quality_decay(statistics, clip.once(flow_of, start).zoom)


def _look_drift(clip: Clip, overlay_mask: str | None, start: int) -> np.ndarray:
    from wmscore.rollout.look import look_drift

    cells, zoom = clip.once(_measured, start)[0].cells, clip.once(flow_of, start).zoom
    return look_drift(cells, tracks_since(clip, overlay_mask, start), zoom)


def _commanded_moves(pair: Pair, start: int) -> np.ndarray | None:
    """None where no command says when the picture should move."""
    from wmscore.rollout.drift import moves

    command = commanded(pair)
    if not isinstance(command, Commanded):
        return None
    asked = moves(command.since(start))
    # Before a fixed camera, the reference tells whether anything should move.
    return asked if asked.any() or pair.reference is None else None


def _failures(pair: Pair, start: int) -> dict[str, float | Null]:
    from wmscore.rollout.look import GREY, ruin
    from wmscore.rollout.parallax import mere_zoom
    from wmscore.rollout.stillness import standstill

    mask, asked = pair.options.overlay_mask, _commanded_moves(pair, start)

    def still(clip: Clip) -> int | None:
        cells = clip.once(_measured, start)[0].cells[..., GREY]
        return standstill(tracks_since(clip, mask, start), cells, asked)

    return {
        "collapse_frame": failing_frame(
            pair, lambda c: c.once(_measured, start)[1].collapse_frame, "no collapse"
        ),
        "decay_frame": failing_frame(
            pair, lambda c: ruin(c.once(_look_drift, mask, start)), "no severe decay"
        ),
        "still_frame": failing_frame(pair, still, "no standstill"),
        "zoom_frame": failing_frame(pair, lambda c: mere_zoom(tracks_since(c, mask, start)), "no mere zoom"),
    }


def score(pair: Pair) -> Record:
    from wmscore.rollout.decay import LASTING_FRAMES, MIN_FRAMES
    from wmscore.rollout.look import decay

    if nulls := too_short(pair, _COLUMNS, MIN_FRAMES):
        return Record(nulls)
    clip, start = pair.generation, last_given(pair.generation, pair.context)
    statistics, found = clip.once(_measured, start)
    drift = clip.once(_look_drift, pair.options.overlay_mask, start)
    levels = {name: getattr(statistics, name) for name in ("brightness", "saturation", "noise")}
    scores = _failures(pair, start) | {
        "decay": decay(drift),
        "quality_slope_unzoomed": or_null(found.unzoomed_slope_percent, "it starts blank", own_fault=True),
        "quality_slope_percent": or_null(found.slope_percent, "it starts blank", own_fault=True),
        "quality_slope": found.sharpness.slope,
        "quality_r": or_null(found.sharpness.r, "sharpness never varies"),
        **{f"{name}_drift": float(series[-1] - series[0]) for name, series in levels.items()},
        "frozen_share": float(statistics.frozen[1:].mean()),
        "freeze_frame": or_null(found.freeze_frame and start + found.freeze_frame, "it does not freeze"),
    }
    scores |= too_short(pair, tuple(c for c in _COLUMNS if c.summary == "share"), LASTING_FRAMES + 1)
    frames = {"decay": np.linalg.norm(drift, axis=1), "sharpness": statistics.sharpness, **levels}
    return Record(scores, from_frame_zero(frames, start))


METRIC = Metric(
    name="quality",
    score=score,
    variant="variance of the Laplacian; drift of the look, in the whole frame and along tracks",
    version=2,
    columns=_COLUMNS,
    options=QualityOptions(),
    needs=(),
    reads=("pose",),
    core_seconds=0.5,
    suite="rollout",
    order=14,
    title="Quality",
    phrases={
        "collapse_frame": "collapses at frame {:.0f}",
        "still_frame": "stands still from frame {:.0f}",
        "zoom_frame": "only zooms from frame {:.0f}: flat, with no parallax",
        "freeze_frame": "freezes at frame {:.0f}",
        "decay": "a decay of {:.2f}",
        "decay_frame": "severe from frame {:.0f}",
    },
)
