"""Sweeps made of records alone, which go through the real reduction, its stored form and the tables."""

from dataclasses import dataclass, field

import numpy as np

from wmscore.declarations import Column, Declaration, FeatureSet
from wmscore.engine.driver import results_of
from wmscore.results.model import where
from wmscore.results.options import VerdictOptions
from wmscore.results.reduce import Reducer, Reduction
from wmscore.results.scoresheet import Scoresheet
from wmscore.schema import (
    BASELINES,
    FROZEN,
    REFERENCE,
    Identity,
    Null,
    Outcome,
    Record,
)
from wmscore.scorers.checks import CHECKS

METRICS = [
    Declaration(name="video", flags=CHECKS.flags),
    Declaration(
        name="psnr",
        columns=(Column("psnr", "higher", "Peak signal to noise ratio", "dB", aspect="appearance"),),
    ),
    Declaration(
        name="lpips",
        columns=(Column("lpips", "lower", "Perceptual distance", aspect="appearance"),),
        ranks_first=True,
    ),
    Declaration(name="fvd", feature_sets=(FeatureSet("logits", "I3D logits", "fvd", "kvd"),)),
    Declaration(
        name="drift",
        ranks_first=True,
        camera_paths=("commanded_path", "recovered_path"),
        columns=(
            Column("drift_percent", "lower", "Drift", "%", uses_reference=False),
            Column("collapse_frame", "higher", "Collapse", uses_reference=False, summary="share"),
        ),
    ),
]
FRAMES = 9
HOSTILE_NAMES = ["<script>", "=1+1", "a_b$c|d", "[red]_x_ *y* `z` &amp; ~~w~~", '"><img src=x>']


@dataclass
class Sweep:
    samples: list
    metrics: list
    # By (checkpoint, metric, sample).
    records: dict = field(default_factory=dict)
    outcomes: dict = field(default_factory=dict)
    run: dict = field(default_factory=dict)

    @property
    def ids(self):
        return [sample.id for sample in self.samples]

    def lose(self, checkpoint, ids, outcome=None):
        for id in ids:
            self.outcomes[checkpoint, id] = outcome or Outcome("missing", "no file")

    def note(self, checkpoint, ids, **notes):
        for id in ids:
            self.records[checkpoint, "video", id] = Record(notes=notes)

    def with_more_scores(self, count):
        """Each is a metric of its own, so that it is among the main ones."""
        rng = np.random.default_rng(0)
        for name in (f"other_score_{i}" for i in range(count)):
            self.metrics.append(Declaration(name=name, columns=(Column(name, "lower", "Another score"),)))
            self.run["metrics"] |= _run(self.metrics[-1:])["metrics"]
            self.records |= {(row, name, id): Record({name: 1 + rng.random()}) for row, id in self.outcomes}
        return self

    def reduce(self, requests):
        reductions = []
        for checkpoint, metric, ids in requests:
            (declaration,) = (d for d in self.metrics if d.name == metric)
            references = {id: self.records[REFERENCE, metric, id] for id in ids if declaration.feature_sets}
            reducer = Reducer(declaration, [s for s in self.samples if s.id in ids], references)
            reduction = reducer({id: self.records[checkpoint, metric, id] for id in ids})
            reductions.append(Reduction.from_bytes(reduction.to_bytes()))
        return dict(zip(requests, reductions, strict=True))

    def scoresheet(self):
        names = sorted(dict.fromkeys(name for name, _ in self.outcomes), key=lambda name: name in BASELINES)
        scored = {
            (name, metric.name): tuple(
                id
                for id in self.ids
                if self.outcomes[name, id].status == "ok" and (name, metric.name, id) in self.records
            )
            for name in names
            for metric in self.metrics
        }
        return Scoresheet(
            all_samples=self.samples,
            rows=names,
            metrics=self.metrics,
            outcomes=self.outcomes,
            scored=scored,
            run=self.run,
        )

    def results(self, **options):
        return results_of(self.scoresheet(), VerdictOptions(**options), self.reduce)

    def write(self, path, **options):
        self.results(**options).save(path)
        return str(path)


def make_sweep(errors, episodes=12, cameras=2, seed=0, frozen=3.0, metrics=None):
    """Each checkpoint strays from the reference by its entry in `errors`; later episodes are harder."""
    declarations = [metric for metric in METRICS if metrics is None or metric.name in metrics]
    samples = [
        Identity(
            id=f"set{e % 3}/ep{e:03}/cam{c}",
            episode=f"ep{e:03}",
            dataset=f"set{e % 3}",
            embodiment="robot",
            robot="kuka" if e % 3 == 2 else "franka",
        )
        for e in range(episodes)
        for c in range(cameras)
    ]
    sweep = Sweep(samples, declarations, run=_run(declarations))
    real = np.random.default_rng(0).normal(size=(len(samples), 1, 16))
    rng = np.random.default_rng(seed)
    ramp = np.r_[np.nan, np.linspace(0.5, 1.5, FRAMES - 1)]
    forward = np.linspace(0, 1, FRAMES)[:, None] * [0, 0, 1.5]
    for name, error in {**errors, FROZEN: frozen, REFERENCE: 0.0}.items():
        for i, sample in enumerate(samples):
            size = error * (1 + 2 * i / len(samples)) * np.exp(0.05 * rng.normal())
            lpips, psnr = 0.05 * size * ramp, 30 - 2 * size * ramp
            collapse = 5.0 if size > 4 else Null("no collapse")
            paths = {"commanded_path": forward, "recovered_path": forward + forward[:, ::-1] ** 2 * size / 20}
            records = {
                "video": Record(),
                "fvd": Record(arrays={"logits": real[i] + 0.2 * size * (1 + rng.normal(size=(1, 16)))}),
                "drift": Record({"drift_percent": 1 + size, "collapse_frame": collapse}, arrays=paths),
            }
            if name != REFERENCE:
                records["psnr"] = Record({"psnr": np.nanmean(psnr)}, {"psnr": psnr})
                records["lpips"] = Record({"lpips": np.nanmean(lpips)}, {"lpips": lpips})
            sweep.records |= {(name, metric, sample.id): record for metric, record in records.items()}
            sweep.outcomes[name, sample.id] = Outcome("ok")
    return sweep


def raced():
    """Two finalists, and what a race says of the two that it dropped."""
    sweep = make_sweep({"step_3": 1.0, "step_4": 1.5})

    def left(episodes, value, reason):
        estimates = {"lpips": {"value": value, "low": value - 0.02, "high": value + 0.02}}
        return {
            "episodes": episodes,
            "samples": 2 * episodes,
            "partial": True,
            "close": False,
            "reason": reason,
            "estimates": estimates,
        }

    sweep.run["race"] = {
        "score": "lpips",
        "margin": 0.01,
        "checkpoints": [f"step_{i}" for i in (1, 2, 3, 4)],
        "finalists": ["step_3", "step_4"],
        "looks": [{"episodes": e, "samples": 2 * e, "checkpoints": n} for e, n in ((4, 4), (8, 3), (12, 2))],
        "clips": 72,
        "of_clips": 96,
        "dropped": {"step_1": left(4, 0.3, "It was far behind."), "step_2": left(8, 0.2, "It was <behind>.")},
    }
    return sweep


def _run(declarations):
    metric = {"version": 1, "options": {}, "dtype": "float32", "weights": {}, "canonical": True}
    return {
        "settings": {"benchmark": "clips", "generations": "sweep"},
        "protocol": {"name": "wm4vla", "window": FRAMES, "size": [480, 640], "context": 1},
        "metrics": {d.name: {"variant": f"plain {d.name}", **metric} for d in declarations},
        "versions": {"wmscore": "0.1.0"},
        "seconds": {"scoring": 1.5},
        "counts": {"computed": 1, "reused": 0, "missing": 0, "failed": 0},
        "errors": {},
        "warnings": [],
    }


def figure(results, checkpoint, metric, level="overall", group="all"):
    (row,) = where(
        results.summary, checkpoint=checkpoint, metric=metric, level=level, group=group
    ).to_pylist()
    return row


def comparison(results, a, b, metric):
    (row,) = where(results.comparisons, a=a, b=b, metric=metric).to_pylist()
    return row
