"""A rollout's findings in words, as report.md and in the terminal."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from wmscore.analyze.plots import PLOTS
from wmscore.analyze.rollout import Rollout
from wmscore.analyze.settings import METRICS
from wmscore.report.escaping import markdown
from wmscore.results.words import listed
from wmscore.schema import Null

_TITLES = {
    "drift": "Camera drift",
    "jitter": "Jitter",
    "memory": "Memory",
    "quality": "Quality",
    "clip": "Prompt alignment",
}
# A finding joins those of its clauses whose score was measured.
_CLAUSES = {
    "drift": {
        "drift_percent": "{:.1f}% of the path's length off course",
        "direction_err_deg": "heading {:.0f}° from the commanded direction",
        "rot_err_mean_deg": "orientation off by {:.2f}° on average",
        "stray_percent": "strays by {:.1f}% of the scene's depth",
        "tracked_share": "{:.0%} tracked",
    },
    "jitter": {
        "shake_px": "{:.2f} px of shake",
        "motion_px": "{:.2f} px of motion a frame",
        "seam_period": "a seam every {:.0f} frames",
    },
    "memory": {
        "loop_lpips": "LPIPS {:.3f} on return",
        "loop_ssim": "SSIM {:.3f} on return",
        "away_ssim": "against {:.3f} when away",
    },
    "quality": {
        "collapse_frame": "collapses at frame {:.0f}",
        "freeze_frame": "freezes at frame {:.0f}",
        "quality_slope_unzoomed": "sharpness changes by {:+z.2f}% a frame",
    },
    "clip": {"clip_mean": "CLIP cosine {:.3f}", "clip_slope": "changing by {:+z.5f} a frame"},
}


def findings(rollout: Rollout) -> Iterator[tuple[str, str]]:
    """A title and a sentence for each metric. It leads with the reason where the headline is null."""
    for metric, clauses in _CLAUSES.items():
        if record := rollout.records.get(metric):
            values = [(record.scores[name], clause) for name, clause in clauses.items()]
            parts = [clause.format(value) for value, clause in values if not isinstance(value, Null)]
            if isinstance(headline := values[0][0], Null):
                parts.insert(0, headline.reason)
            yield _TITLES[metric], "; ".join(parts)


def null_reasons(scores: dict[str, float | Null]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name, value in scores.items():
        if isinstance(value, Null):
            names[value.reason].append(name)
    return names


def number(value: float | Null | None) -> str:
    if value is None or isinstance(value, Null):
        return "–"
    return f"{value:z.0f}" if abs(value) >= 1000 else f"{round(value, 7):z.4g}"


def _section(metric: str, rollout: Rollout, reference: Rollout | None) -> Iterator[str]:
    scores = dict(rollout.records[metric].scores)
    sides = [scores, reference.scores] if reference else [scores]
    measured = [column for column in METRICS[metric].columns if not isinstance(scores[column.name], Null)]
    if measured:
        yield "| score | value |" + " reference |" * bool(reference) + " meaning |"
        yield "| --- |" + " ---: |" * len(sides) + " --- |"
        for column in measured:
            values = " | ".join(number(side.get(column.name)) for side in sides)
            unit = f" ({column.unit})" if column.unit else ""
            yield f"| `{column.name}` | {values} | {markdown(column.description)}{unit} |"
        yield ""
    for reason, names in null_reasons(scores).items():
        subject = listed([f"`{name}`" for name in names], most=9) if measured else "any score"
        yield f"No value for {subject}: {markdown(reason)}.\n"


def report(rollout: Rollout, reference: Rollout | None, plots: Collection[str]) -> str:
    facts = {
        "frames": f"{rollout.n_frames}" + (f" at {rollout.fps:.4g} a second" if rollout.fps else ""),
        "pose": rollout.pose,
        "prompt": rollout.sample.prompt,
        "reference": reference and reference.name,
    }
    lines = [f"# {markdown(rollout.name)}\n"]
    lines += [f"- **{title}:** {markdown(sentence)}." for title, sentence in findings(rollout)]
    lines += ["\n## Input\n"]
    lines += [
        f"- {name}: {markdown(text)}" for name, text in (*facts.items(), *rollout.notes.items()) if text
    ]
    for metric, title in _TITLES.items():
        if metric in rollout.records:
            lines += [f"\n## {title}\n", *_section(metric, rollout, reference)]
            lines += [f"![{name.removesuffix('.png')}]({name})" for name in plots if PLOTS[name][0] == metric]
    return "\n".join(lines).replace("\n\n\n", "\n\n").rstrip() + "\n"
