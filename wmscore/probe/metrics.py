"""The metrics of `wmscore probe`, declared as those of a video sweep are."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from wmscore import Clip, Column, Metric, Null, Options, Pair, Record
from wmscore.errors import BadInput, Refused
from wmscore.options import AlwaysInKey
from wmscore.scorers.registry import Registry

if TYPE_CHECKING:
    from wmscore.probe.arrays import Saved

Count = Annotated[int, Field(ge=1), AlwaysInKey]
Amount = Annotated[float, Field(gt=0), AlwaysInKey]


class LinearOptions(Options):
    ridge: Annotated[float, AlwaysInKey] = Field(1e-3, ge=0, description="The linear probe's penalty.")
    iterations: Count = Field(100, description="The most L-BFGS steps of the linear probe of classes.")


class CenterOptions(Options):
    center: Annotated[bool, AlwaysInKey] = Field(
        False, description="Remove the mean feature before k-NN and RankMe."
    )


class KnnOptions(CenterOptions):
    knn_k: Count = Field(20, description="The neighbours that vote.")
    knn_temperature: Amount = Field(0.07, description="A vote weighs exp(cosine / temperature).")


class AttentiveOptions(Options):
    attentive_epochs: Count = Field(20, description="The attentive probe's passes over the training split.")
    attentive_batch_size: Count = Field(256, description="The attentive probe's batch size.")
    attentive_lr: Amount = Field(1e-3, description="The attentive probe's peak learning rate.")
    attentive_heads: Count = Field(8, description="The attentive probe's heads; they must divide D.")


class RolloutOptions(Options):
    rollout_p: Amount = Field(1, description="The power of the rollout error: 1 for L1, 2 for squares.")


def _saved(clip: Clip) -> "Saved":
    from wmscore.probe import arrays

    return arrays.read(clip.source.files[0])


def _score(measure: str, pair: Pair) -> Record:
    from wmscore.probe import measures

    try:
        items = getattr(measures, measure)(pair.generation.once(_saved), pair.options)
    except Refused as error:
        raise BadInput(str(error)) from error
    return items.to_record() if items else Record()


def _metric(name: str, variant: str, *columns: Column, options: type[Options] = Options) -> Metric:
    return Metric(
        name=name, score=partial(_score, name), variant=variant, columns=columns, options=options(), needs=()
    )


# The first column that a sweep has is the one that ranks it by default.
_METRICS = (
    _metric(
        "control",
        "goal reaching, from logged episodes",
        Column("success", "higher", "Share of episodes that end at the goal", summary="rate"),
        Column("reached", "higher", "Share of episodes that meet the goal at any step", summary="rate"),
        Column("steps", None, "Number of steps to the first success, in the episodes that have one"),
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
        Column("relative_error", "lower", "Ratio of rollout_error to frozen_error; at 1 it predicts nothing"),
        Column("rollout_error", "lower", "Error of the predicted latents, over all steps"),
        Column("frozen_error", None, "The rollout_error of repeating the first real latent"),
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
PROBE_METRICS: Registry = Registry.of(_METRICS, checks=(), takes_plugins=False)

# Why an episode may have no value.
NULLS = {
    "steps": Null("it never reached the goal"),
    "progress": Null("it started at the goal"),
    "smoothness": Null("it has fewer than two actions"),
    "relative_error": Null("its encoder has collapsed, or its latents never change", own_fault=True),
}
