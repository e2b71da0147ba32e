"""The library's measures, row by row. Each gives None for a file that lacks its arrays."""

from typing import Any

import numpy as np

from wmscore import metrics
from wmscore.errors import BadInput
from wmscore.evaluation import Episodes
from wmscore.metrics.arguments import as_array, as_flags, as_floats, check_same_shape, refuse_non_finite
from wmscore.probe.arrays import BY_STEP, Saved
from wmscore.probe.items import Items, fingerprint, named, pooled

SPLITS = ("train_x", "train_y", "test_x", "test_y")


def _together(saved: Saved, *names: str) -> list[Any] | None:
    absent = [name for name in names if name not in saved]
    if absent and len(absent) < len(names):
        raise BadInput(f"{', '.join(names)} go together, but it lacks {', '.join(absent)}")
    return None if absent else [saved[name] for name in names]


def _one_per_row(name: str, features: Any) -> np.ndarray:
    """Tokens (N, T, D) are averaged."""
    array = as_floats(name, features, "N, ..., D")
    return array.mean(1) if array.ndim == 3 else array


def _pooled_splits(saved: Saved) -> dict[str, Any]:
    return {n: _one_per_row(n, saved[n]) if "x" in n else as_array(n, saved[n], "N, ...") for n in SPLITS}


def _test_rows(saved: Saved, column: str, by_row: np.ndarray) -> Items:
    return pooled("test rows", {column: by_row}, saved.get("test_episode"), fingerprint(saved["test_y"]))


def _accuracy(saved: Saved, column: str, probe: metrics.Probe) -> Items:
    return _test_rows(saved, column, probe.predictions == saved["test_y"].ravel())


def _has_classes(saved: Saved) -> bool:
    return (
        bool(_together(saved, *SPLITS)) and as_array("train_y", saved["train_y"], "N, ...").dtype.kind != "f"
    )


def linear(saved: Saved, options: Any) -> Items | None:
    if not _together(saved, *SPLITS):
        return None
    splits = _pooled_splits(saved)
    probe = metrics.linear_probe(**splits, ridge=options.ridge, iterations=options.iterations)
    if _has_classes(saved):
        return _accuracy(saved, "linear_accuracy", probe)
    truth, predictions = (
        a.reshape(len(a), -1).astype(np.float64) for a in (splits["test_y"], probe.predictions)
    )
    varies = np.ptp(truth, axis=0) > 0
    errors, spreads = (np.square(truth - other)[:, varies] for other in (predictions, truth.mean(0)))
    # R² is a ratio of sums, so a row's term is R² plus the row's influence on it.
    influence = (errors - spreads * errors.sum(0) / spreads.sum(0)) / spreads.mean(0)
    return _test_rows(saved, "linear_r2", probe.score - influence.mean(1))


def knn(saved: Saved, options: Any) -> Items | None:
    if not _has_classes(saved):
        return None
    probe = metrics.knn_accuracy(
        **_pooled_splits(saved), k=options.knn_k, temperature=options.knn_temperature, center=options.center
    )
    return _accuracy(saved, "knn_accuracy", probe)


def attentive(saved: Saved, options: Any) -> Items | None:
    if not (_has_classes(saved) and as_array("train_x", saved["train_x"], "N, ...").ndim == 3):
        return None
    import torch

    probe = metrics.attentive_probe(
        **{name: saved[name] for name in SPLITS},
        epochs=options.attentive_epochs,
        batch_size=options.attentive_batch_size,
        lr=options.attentive_lr,
        num_heads=options.attentive_heads,
        generator=torch.Generator().manual_seed(0),
    )
    return _accuracy(saved, "attentive_accuracy", probe)


def rank(saved: Saved, options: Any) -> Items | None:
    values = {}
    if "z" in saved:
        rows = as_array("z", saved["z"], "N, ..., D")
        if rows.ndim > 2:
            values["lidar"], rows = metrics.lidar(rows), rows[:, 0]
    elif "test_x" in saved:
        rows = _one_per_row("test_x", saved["test_x"])
    elif isinstance(saved.get("target"), np.ndarray) and saved["target"].ndim > 2:
        rows = saved["target"].reshape(-1, saved["target"].shape[-1])
    else:
        return None
    values["rankme"] = metrics.rankme(rows, options.center)
    whole = np.array(["embeddings"])
    return Items(whole, whole, {name: np.array([value]) for name, value in values.items()})


def rollout(saved: Saved, options: Any) -> Items | None:
    if not _together(saved, "pred", "target"):
        return None
    pred, target = (as_floats(name, saved[name], "B, T, ...") for name in ("pred", "target"))
    check_same_shape(pred, target)
    if not (np.isfinite(pred).all() and np.isfinite(target).all()):
        refuse_non_finite(pred=pred, target=target)

    def errors(guess: np.ndarray) -> np.ndarray:
        pairs = zip(guess[:, None], target[:, None], strict=True)
        return np.array([metrics.rollout_error(*pair, options.rollout_p) for pair in pairs], np.float64)

    # Each checkpoint has a latent space of its own, so one frozen row could not serve them all.
    steps = {
        "rollout_error": errors(pred),
        "frozen_error": errors(np.broadcast_to(target[:, :1], pred.shape)),
    }
    values = {name: by_step.mean(1) for name, by_step in steps.items()}
    ids, episodes = named("episode", saved.get("episode"), len(pred))
    return Items(ids, episodes, values, fingerprint(pred.shape[1]), steps)


def chamfer(saved: Saved, options: Any) -> Items | None:
    if not (clouds := _together(saved, "pred_points", "target_points")):
        return None
    distances = metrics.chamfer_distance(*clouds)
    return Items(*named("episode", saved.get("episode"), len(distances)), {"chamfer_distance": distances})


def _hits(saved: Saved, name: str, right: str, kind: str, cutoffs: dict[str, int]) -> Items:
    from wmscore.metrics.retrieval import expected_hits, standings

    scores = as_array(name, saved[name], "N, C")
    found = standings(name, scores, right, saved.get(right))
    # With no more candidates than k, every row would be a hit.
    by_row = {
        column: expected_hits(*found, k) for column, k in cutoffs.items() if k == 1 or k < scores.shape[1]
    }
    return pooled(kind, by_row, None, fingerprint([*scores.shape, *np.ravel(saved.get(right, ()))]))


def recall(saved: Saved, options: Any) -> Items | None:
    cutoffs = {f"recall_at_{k}": k for k in (1, 5, 10)}
    return _hits(saved, "similarity", "targets", "queries", cutoffs) if "similarity" in saved else None


def topk(saved: Saved, options: Any) -> Items | None:
    if "logits" not in saved or not _together(saved, "logits", "labels"):
        return None
    return _hits(saved, "logits", "labels", "rows", {f"top{k}_accuracy": k for k in (1, 5)})


def control(saved: Saved, options: Any) -> Items | None:
    if "success" not in saved:
        return None
    fields = {name: saved[name] for name in (*BY_STEP[1:], "goal") if name in saved}
    flags = saved["success"]
    final_only = isinstance(flags, np.ndarray) and flags.ndim == 1
    if final_only:
        timed = next((fields[name] for name in BY_STEP if name in fields), np.ones((len(flags), 1)))
        if len(timed) != len(flags) or np.ndim(timed[0]) == 0:
            raise BadInput(
                f"success has {len(flags)} episodes; the other arrays need a row of steps for each"
            )
        flags = [
            np.full(len(steps), flag)
            for steps, flag in zip(timed, as_flags("success", flags, "N,"), strict=True)
        ]
    found = Episodes(flags, **fields).measures
    values = {
        name.lower().replace(" ", "_"): by_episode
        for name, by_episode in found.items()
        if not (final_only and name in ("reached", "steps"))
    }
    ids, episodes = named("episode", saved.get("episode"), len(flags))
    goals = fingerprint(np.asarray(fields["goal"])[ids.argsort()]) if "goal" in fields else ""
    return Items(ids, episodes, values, goals)
