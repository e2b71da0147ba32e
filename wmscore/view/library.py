"""An output folder's page and clips, made when they are asked for."""

from functools import lru_cache, partial
from threading import Lock

from pydantic import TypeAdapter

from wmscore import storage
from wmscore.errors import BadInput
from wmscore.protocol import Protocol
from wmscore.report import footage
from wmscore.report.folder import load
from wmscore.report.formats import RUN
from wmscore.report.page_data import as_json
from wmscore.report.pages import Report
from wmscore.report.sources import located
from wmscore.results.exhibit import exhibit
from wmscore.schema import FROZEN, REFERENCE

_MOST_FRAMES = 2000
_KEPT_CLIPS = 64


class NotOfThisRun(LookupError):
    """A request names a checkpoint, sample or score that the results lack."""


class Snapshot:
    """The results as they were when they were read."""

    def __init__(self, uri: str) -> None:
        self.results = load(uri)
        self.page = Report(self.results).html(served=True)
        self._samples = set(self.results.samples["sample"].to_pylist())
        self.clip = lru_cache(_KEPT_CLIPS)(self._clip)

    def _clip(self, sample: str, checkpoints: tuple[str, ...], score: str | None, whole: bool) -> bytes:
        """An exhibit with its video, as JSON. Files are found by the run's own list, never by a request."""
        results = self.results
        known = {*checkpoints} <= {*results.run["checkpoints"], FROZEN} and 1 <= len(checkpoints) <= 2
        if not (known and sample in self._samples and score in (None, *results.scores)):
            raise NotOfThisRun
        if not len(results.sources):
            raise BadInput("these results do not say where their clips are; run the sweep again")
        shown = exhibit(results, sample, checkpoints, score)
        # The page plays a few frames around the worst while it waits for all.
        preview = not whole and shown["length"] > 2 * footage.PREVIEW_FRAMES
        source_of = partial(located, results.sources, sample=sample)
        protocol = TypeAdapter(Protocol).validate_python(results.run["protocol"])
        with storage.paying_for(results.run["settings"].get("requester_pays") or ()):
            video = footage.filmed(shown, source_of(REFERENCE), source_of, protocol, _MOST_FRAMES, preview)
        return as_json(footage.with_video(shown, *video) | {"more": preview}).encode()


class Library:
    """Follows a folder that a watch or another run rewrites."""

    def __init__(self, uri: str) -> None:
        self._uri, self._lock = uri, Lock()
        self._read = storage.find(f"{uri}/{RUN}")
        self.current = Snapshot(uri)

    def refreshed(self) -> Snapshot:
        with self._lock:
            if (found := storage.find(f"{self._uri}/{RUN}")) != self._read:
                self.current, self._read = Snapshot(self._uri), found
            return self.current
