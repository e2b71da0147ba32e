"""One rollout's findings, and how to get them in this process."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from wmscore import storage
from wmscore.analyze.settings import RolloutSettings, prepare
from wmscore.engine.executors.ray.session import Session
from wmscore.errors import BadInput, Refused
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import Source, source_at
from wmscore.inputs.video import Generation
from wmscore.schema import Null, Record
from wmscore.scorers.base import Pair
from wmscore.scorers.commanded import commanded, read_command
from wmscore.scorers.setup import ResidentNetworks
from wmscore.storage import File


@dataclass(frozen=True, kw_only=True)
class Rollout:
    sample: Sample
    source: Source
    fps: float | None = None
    n_frames: int | None = None
    # By metric.
    records: Mapping[str, Record] = field(default_factory=dict)
    failure: str | None = None

    @property
    def name(self) -> str:
        return posixpath.basename(self.source.uri)

    @property
    def pose(self) -> str | None:
        return self.sample.pose.name if isinstance(self.sample.pose, File) else self.sample.pose

    @property
    def scores(self) -> dict[str, float | Null]:
        return {name: value for record in self.records.values() for name, value in record.scores.items()}

    @property
    def frames(self) -> dict[str, np.ndarray]:
        return {name: series for record in self.records.values() for name, series in record.frames.items()}

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for record in self.records.values() for name, array in record.arrays.items()}

    @property
    def notes(self) -> dict[str, str]:
        return {name: note for record in self.records.values() for name, note in record.notes.items()}


def pose_from(text: str, base: str | None = None) -> str | File:
    """A checked pose string, or the pose file that the text names."""
    pose: str | File | None = text.strip()
    if re.search(r"\.[a-z]+$|/", text.strip(), re.IGNORECASE):
        pose = storage.find(storage.resolve(text.strip(), base))
    if pose is None:
        raise Refused(f"there is no pose file at {text}")
    read_command(pose)
    return pose


def analyze(video: str, settings: RolloutSettings) -> Rollout:
    """Scores one video with the sweep's own scorers, without Ray."""
    source = source_at(storage.resolve(video))
    if source is None:
        raise Refused(f"there is no video, or folder of frames, at {video}")
    pose = None if settings.pose is None else pose_from(settings.pose)
    sample = Sample(id=video, episode=video, pose=pose, prompt=settings.prompt)
    protocol = settings.protocol_for("native")
    pair = Pair(
        sample=sample,
        generation=Generation(source, protocol, None),
        options=settings,
        context=protocol.context,
    )
    try:
        if isinstance(misfit := commanded(pair), Null):
            raise BadInput(misfit.reason)
        n_frames = pair.generation.length
    except BadInput as error:
        raise Refused(f"{posixpath.basename(source.uri)}: {error}") from error

    # The device is this machine's, even where a cluster is at hand.
    session = Session()
    session.attached = False
    setup, records = prepare(settings, [sample], session)
    pair.networks = ResidentNetworks(setup)
    records |= {name: metric.score(pair) for name, metric in setup.metrics.items()}
    fps = settings.fps or pair.generation.header.fps
    return Rollout(sample=sample, source=source, fps=fps, n_frames=n_frames, records=records)
