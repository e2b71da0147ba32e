"""`wmscore probe`."""

from typing import Any

import click

from wmscore.cli.flags import Command, flags_of
from wmscore.cli.run import conclude
from wmscore.probe.settings import ProbeSettings


@click.command(cls=Command)
@click.argument("saved")
@flags_of(ProbeSettings, without=("saved",))
def probe(**flags: Any) -> int:
    """Score the features, predicted latents or episode logs that were saved for each checkpoint.

    SAVED holds CHECKPOINT/NAME.npz, or CHECKPOINT.npz; also .safetensors and .parquet. A file's arrays choose
    its metrics:

    \b
      train_x, train_y, test_x, test_y    linear, knn, attentive, rank
      z                                   rank
      pred, target                        rollout, rank
      pred_points, target_points          chamfer
      similarity; logits, labels          recall; topk
      success, and any of distances,      control
        actions, positions, goal, coverage
    """
    from wmscore.probe.score import score_saved

    results = score_saved(**flags)
    # Files are counted as pairs, and one that was scored may yet lack episodes that the others have.
    whole = set(results.samples["status"].to_pylist()) == {"ok"}
    return conclude(results, results.run["settings"]["out"]) or (0 if whole else 3)
