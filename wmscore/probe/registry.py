"""The metrics of `wmscore probe`, declared as those of a video sweep are."""

from functools import partial

from pydantic import Field

from wmscore.errors import BadInput, Refused
from wmscore.schema import Column, Record
from wmscore.scorers.base import Metric, Options, Pair


class LinearOptions(Options):
    ridge: float = Field(1e-3, ge=0, allow_inf_nan=False, description="The linear probe's penalty.")
    iterations: int = Field(100, ge=1, description="The most L-BFGS steps of the linear probe of classes.")


class CenterOptions(Options):
    center: bool = Field(False, description="Remove the mean feature before k-NN and RankMe.")


class KnnOptions(CenterOptions):
    knn_k: int = Field(20, ge=1, description="The neighbours that vote.")
    knn_temperature: float = Field(0.07, gt=0, description="A vote weighs exp(cosine / temperature).")


class AttentiveOptions(Options):
    attentive_epochs: int = Field(
        20, ge=1, description="The attentive probe's passes over the training split."
    )
    attentive_batch_size: int = Field(256, ge=1, description="The attentive probe's batch size.")
    attentive_lr: float = Field(1e-3, gt=0, description="The attentive probe's peak learning rate.")
    attentive_heads: int = Field(8, ge=1, description="The attentive probe's heads; they must divide D.")


class RolloutOptions(Options):
    rollout_p: float = Field(1, gt=0, description="The power of the rollout error: 1 for L1, 2 for squares.")


class ProbeOptions(LinearOptions, KnnOptions, AttentiveOptions, RolloutOptions):
    pass


def _score(measure: str, pair: Pair) -> Record:
    from wmscore.probe import arrays, measures

    try:
        saved = pair.once("saved", lambda: arrays.read(pair.generation.source.files[0]))
        items = getattr(measures, measure)(saved, pair.options)
    except Refused as error:
        raise BadInput(str(error)) from error
    return items.to_record() if items else Record()


def _metric(name: str, variant: str, *columns: Column, options: type[Options] = Options) -> Metric:
    return Metric(
        name=name, score=partial(_score, name), variant=variant, columns=columns, options=options, needs=()
    )


# The first column that a sweep has is the one that ranks it by default.
_METRICS = (
    _metric(
        "control",
        "goal reaching, from logged episodes",
        Column("success", "higher", "Share of episodes that end at the goal", summary="rate"),
        Column("reached", "higher", "Share of episodes that meet the goal at any step", summary="rate"),
        Column("steps", None, "Steps to the first success, in the episodes that have one"),
        Column("final_distance", "lower", "Mean distance to the goal at the end"),
        Column("progress", "higher", "Share of the first distance that was closed"),
        Column("spl", "higher", "Success weighted by path length"),
        Column("smoothness", None, "Mean change between consecutive actions"),
        Column("coverage", "higher", "An episode's best coverage of the goal"),
    ),
    _metric(
        "attentive",
        "{attentive_heads} heads, {attentive_epochs} epochs",
        Column("attentive_accuracy", "higher", "Test accuracy of an attentive probe"),
        options=AttentiveOptions,
    ),
    _metric(
        "linear",
        "standardised features, ridge {ridge}",
        Column("linear_accuracy", "higher", "Test accuracy of logistic regression"),
        Column("linear_r2", "higher", "Test R² of ridge regression, averaged over the targets"),
        options=LinearOptions,
    ),
    _metric(
        "knn",
        "{knn_k} neighbours by cosine, temperature {knn_temperature}",
        Column("knn_accuracy", "higher", "Test accuracy of the nearest neighbours' vote"),
        options=KnnOptions,
    ),
    _metric(
        "recall",
        "ties at their expected value",
        *(
            Column(f"recall_at_{k}", "higher", f"Share of queries with their match in the top {k}")
            for k in (1, 5, 10)
        ),
    ),
    _metric(
        "topk",
        "ties at their expected value",
        *(
            Column(f"top{k}_accuracy", "higher", f"Share of rows with their label in the top {k}")
            for k in (1, 5)
        ),
    ),
    _metric(
        "rollout",
        "mean absolute difference to the power {rollout_p}",
        Column("rollout_error", "lower", "Error of the predicted latents, over all steps"),
        Column("frozen_error", None, "The same error of repeating the first real latent"),
        options=RolloutOptions,
    ),
    _metric(
        "chamfer",
        "mean squared nearest distance, both ways added",
        Column("chamfer_distance", "lower", "Chamfer distance between predicted and real points"),
    ),
    _metric(
        "rank",
        "entropy of the spectrum",
        Column("rankme", "higher", "Effective rank of the embeddings"),
        Column("lidar", "higher", "Effective rank of what tells inputs apart, given their views"),
        options=CenterOptions,
    ),
)
METRICS = {metric.name: metric for metric in _METRICS}

# Why an episode may have no value.
NULL_REASONS = {
    "steps": "it never reached the goal",
    "progress": "it started at the goal",
    "smoothness": "it has fewer than two actions",
}
