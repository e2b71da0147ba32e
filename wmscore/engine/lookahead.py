"""Fetching and decoding a unit on other threads, so that the device does not wait for it."""

from concurrent.futures import Executor, Future, wait

from wmscore.engine.score_pair import OpenUnit, PairScorer
from wmscore.inputs.video import Clip

# Without the VAE, a GPU scores a clip in less time than a core decodes it.
CLIPS_AHEAD = 3


class Lookahead:
    """It starts at once. What fails here is left to fail again in its turn."""

    def __init__(self, clips: OpenUnit, scorer: PairScorer, threads: Executor) -> None:
        self._clips, self._threads = clips, threads
        self._reference = threads.submit(lambda: clips.reference)
        self._prepared = threads.submit(self._prepare, scorer)
        self._decoding: dict[int, Future[Clip]] = {}
        self._next = 0
        self._decode_before(CLIPS_AHEAD)

    def _prepare(self, scorer: PairScorer) -> None:
        if self._reference.result():
            scorer.prepare(self._clips)

    def _decode_before(self, end: int) -> None:
        for index in range(self._next, min(end, len(self._clips.unit.tasks))):
            self._decoding[index] = self._threads.submit(self._decoded, index)
            self._next = index + 1

    def _decoded(self, index: int) -> Clip:
        self._reference.result()
        clip = self._clips.clip(self._clips.unit.tasks[index])
        clip.preload()
        return clip

    def clip(self, index: int) -> Clip | None:
        """Of the unit's task at this place."""
        self._decode_before(index + 1 + CLIPS_AHEAD)
        wait([self._prepared])
        decoding = self._decoding.pop(index)
        return None if decoding.exception() else decoding.result()

    def close(self) -> None:
        wait([self._prepared])
        wait(self._decoding.values())
