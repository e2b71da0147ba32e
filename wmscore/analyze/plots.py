"""A rollout's plots."""

import io
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wmscore.analyze.rollout import Rollout
from wmscore.schema import Null

MAIN, SECOND, GREY = "#0072b2", "#d55e00", "#777777"


def _over_frames(axes: Axes, series: np.ndarray, label: str, at_least: float) -> None:
    """`at_least` keeps a small error looking small."""
    axes.plot(series, color=MAIN)
    top = max(1.08 * np.nanmax(series, initial=0), at_least)
    axes.set(xlabel="frame", ylabel=label, xlim=(0, max(len(series) - 1, 1)), ylim=(0, top))
    axes.locator_params(axis="x", integer=True)


def _shade_lost(axes: Axes, series: np.ndarray) -> None:
    # The context frames have no value either.
    lost = np.flatnonzero(np.isnan(series) & np.maximum.accumulate(np.isfinite(series)))
    if len(lost):
        axes.bar(lost, 1, 1, color="#dddddd", transform=axes.get_xaxis_transform(), label="tracking lost")
        axes.legend()


def _drift(figure: Figure, rollout: Rollout) -> None:
    axes, series = figure.subplots(), rollout.found.frames["drift_percent"]
    _over_frames(axes, series, "% of the path's reach", at_least=10)
    _shade_lost(axes, series)
    axes.set_title("Distance from the commanded position")


def _rotation(figure: Figure, rollout: Rollout) -> None:
    axes, series = figure.subplots(), rollout.found.frames["rot_err_deg"]
    _over_frames(axes, series, "degrees", at_least=3)
    _shade_lost(axes, series)
    axes.set_title("Error of the camera's orientation")


def _paths(figure: Figure, rollout: Rollout) -> None:
    commanded, recovered = rollout.found.arrays["commanded_path"], rollout.found.arrays["recovered_path"]
    above, beside = figure.subplots(1, 2)
    for path, label, style in (
        (commanded, "commanded", {"c": GREY, "ls": "--"}),
        (recovered, "recovered", {"c": MAIN}),
    ):
        right, down, forward = path.T
        for axes, x, y in ((above, right, forward), (beside, forward, -down)):
            axes.plot(x, y, label=label, marker="o", markevery=[-1], **style)
    above.set(title="From above (dots mark the ends)", xlabel="right", ylabel="forward")
    beside.set(title="From the side", xlabel="forward", ylabel="up")
    for axes in (above, beside):
        axes.set_aspect("equal", adjustable="datalim")
    beside.legend()


def _jitter(figure: Figure, rollout: Rollout) -> None:
    in_time, spectrum = figure.subplots(1, 2)
    _over_frames(in_time, rollout.found.frames["motion_px"], "pixels at width 256", at_least=0.5)
    if (shake := rollout.found.frames.get("shake_px")) is not None:
        in_time.plot(shake, color=SECOND, linewidth=1, marker=".", markersize=3)
        in_time.set_ylim(0, 1.15 * max(in_time.get_ylim()[1], np.nanmax(shake)))
        in_time.legend(["flow", "shake"], loc="upper left", ncols=2)
    in_time.set_title("Motion")

    (frequencies, amplitudes), rate = rollout.found.arrays["spectrum"], rollout.fps or 1
    spectrum.axvspan(rate / 4, rate / 2, color="#eeeeee", label="counted as jitter")
    spectrum.plot(rate * frequencies[1:], amplitudes[1:], color=MAIN)
    spectrum.set(title="Spectrum of the flow's length", xlabel="Hz" if rollout.fps else "cycles per frame")
    spectrum.set(ylabel="amplitude, pixels", xlim=(0, rate / 2), ylim=(0, max(1.08 * amplitudes.max(), 0.05)))
    spectrum.legend()


def _quality(figure: Figure, rollout: Rollout) -> None:
    decay, sharpness, levels = figure.subplots(1, 3)
    _over_frames(decay, rollout.found.frames["decay"], "log ratio", at_least=0.5)
    decay.set_title("Decay")
    _over_frames(sharpness, rollout.found.frames["sharpness"], "", at_least=1)
    sharpness.set_title("Sharpness")
    for event, colour in (("collapse", SECOND), ("freeze", GREY)):
        if not isinstance(frame := rollout.found.scores[f"{event}_frame"], Null):
            sharpness.axvline(frame, color=colour, linestyle="--", label=f"{event} at frame {frame:.0f}")
            sharpness.legend()
    _over_frames(levels, rollout.found.frames["brightness"], "", at_least=255)
    levels.plot(rollout.found.frames["saturation"], color=SECOND)
    levels.legend(["brightness", "saturation"])
    levels.set_title("Mean levels")


def _clip(figure: Figure, rollout: Rollout) -> None:
    axes = figure.subplots()
    axes.plot(rollout.found.frames["clip_mean"], color=MAIN)
    axes.set(title="Likeness to the prompt", xlabel="frame", ylabel="CLIP cosine")


def _consistency(figure: Figure, rollout: Rollout) -> None:
    axes = figure.subplots()
    _over_frames(axes, rollout.found.frames["dino_first"], "DINO cosine", at_least=1)
    axes.plot(rollout.found.frames["dino_previous"], color=SECOND)
    axes.legend(["with the first frame", "with the one before"])
    axes.set_title("Consistency")


# By file name: the series or array without which there is no plot, and the drawing.
PLOTS: dict[str, tuple[str, Callable[[Figure, Rollout], None]]] = {
    "drift_curve.png": ("drift_percent", _drift),
    "rotation_error.png": ("rot_err_deg", _rotation),
    "camera_paths.png": ("recovered_path", _paths),
    "jitter_spectrum.png": ("spectrum", _jitter),
    "quality_trajectory.png": ("sharpness", _quality),
    "prompt_alignment.png": ("clip_mean", _clip),
    "consistency.png": ("dino_first", _consistency),
}


def draw(rollout: Rollout) -> dict[str, bytes]:
    """PNG files by name, for what was measured."""
    drawn = {}
    for name, (needed, plot) in PLOTS.items():
        if needed in rollout.found.frames or needed in rollout.found.arrays:
            figure, buffer = Figure(figsize=(8, 3.4), dpi=110), io.BytesIO()
            plot(figure, rollout)
            figure.subplots_adjust(left=0.09, right=0.98, bottom=0.15, top=0.9, wspace=0.27)
            for axes in figure.axes:
                axes.spines[["top", "right"]].set_visible(False)
            figure.savefig(buffer, format="png")
            drawn[name] = buffer.getvalue()
    return drawn
