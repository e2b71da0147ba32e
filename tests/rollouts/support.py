import csv
import io
from functools import cache

import numpy as np

from tests.support.clips import options_of
from wmscore.analyze.settings import ROLLOUT_METRICS
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import source_at
from wmscore.inputs.video import Clip, Generation
from wmscore.protocol import Protocol
from wmscore.scorers.pair import Pair
from wmscore.storage import File

METRICS = ROLLOUT_METRICS.built_in
SIZE = (192, 108)


class Scored:
    """A video's scores by name. A metric runs when one of its scores is first asked for."""

    def __init__(self, path, pose=None, protocol=None, reference=None, networks=None, prompt=None, **options):
        protocol = protocol or Protocol()
        real = reference and Clip(source_at(str(reference)), protocol)
        self.pair = Pair(
            sample=Sample(id="clip", episode="clip", pose=pose, prompt=prompt),
            generation=Generation(source_at(str(path)), protocol, real),
            reference=real,
            options=options_of(**options),
            networks=networks or {},
            context=protocol.context,
        )
        self.record = cache(lambda metric: METRICS[metric].score(self.pair))

    def __getitem__(self, name):
        (metric,) = (m.name for m in METRICS.values() if name in [column.name for column in m.columns])
        return self.record(metric).scores[name]


def rows_of(path):
    return list(csv.DictReader(io.StringIO(path.read_text())))


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def npz(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def pose_file(content):
    return File.in_memory("poses", content)
