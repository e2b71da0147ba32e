import io

import av
import numpy as np

from wmscore.analyze.settings import METRICS, RolloutSettings
from wmscore.cli import main
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import source_at
from wmscore.inputs.video import Clip, Generation
from wmscore.protocol import Protocol
from wmscore.scorers.base import Pair


class Scored:
    """A video's scores by name. A metric runs when one of its scores is first asked for."""

    def __init__(self, path, pose=None, protocol=None, reference=None, networks=None, prompt=None, **options):
        protocol = protocol or Protocol()
        real = reference and Clip(source_at(str(reference)), protocol)
        self.pair = Pair(
            sample=Sample(id="clip", episode="clip", pose=pose, prompt=prompt),
            generation=Generation(source_at(str(path)), protocol, real),
            reference=real,
            options=RolloutSettings(out="unused", **options),
            networks=networks or {},
        )

    def record(self, metric):
        return self.pair.once(f"record of {metric}", lambda: METRICS[metric].score(self.pair))

    def __getitem__(self, name):
        (metric,) = (m.name for m in METRICS.values() if name in [column.name for column in m.columns])
        return self.record(metric).scores[name]


def decoded(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def wmscore(*arguments):
    """Runs the command line in this process, and returns its exit code."""
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as ending:
        return ending.code or 0


def npz(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()
