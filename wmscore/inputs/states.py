"""The robot's state in each frame of a clip, as data sets store it."""

import json
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from wmscore.errors import BadInput, one_line
from wmscore.inputs.npz import read_npz
from wmscore.storage import File

POSES = ("ee_pose", "ee_pose_left", "ee_pose_right")
NAMES = ("observation.state", "state", "states")


@dataclass(frozen=True)
class States:
    """A file with a row for each frame of a video, and the rows that are the clip's."""

    file: File
    start: int = 0
    stride: int = 1
    # In a table of many episodes.
    episode: int | None = None

    def definition(self) -> dict[str, Any]:
        return {"start": self.start, "stride": self.stride, "episode": self.episode}

    def window(self, start: int, stride: int) -> Self:
        return replace(self, start=self.start + start * self.stride, stride=self.stride * stride)

    def read(self, length: int) -> np.ndarray | None:
        """(length, K). None for an npz file without a state, such as some of WM4VLA's."""
        try:
            rows = self._all_rows()
        except (ValueError, TypeError, LookupError, EOFError) as error:
            raise BadInput(f"{self.file.name}: {one_line(error)}") from error
        if rows is None:
            return None
        rows = rows[self.start :: self.stride][:length]
        if len(rows) < length or not np.isfinite(rows).all():
            raise BadInput(f"{self.file.name} does not hold a finite pose for each of the {length} frames")
        return rows

    def _all_rows(self) -> np.ndarray | None:
        file = self.file
        if file.suffix == ".parquet":
            rows, episodes = _table(file)
            if self.episode is None and len(set(episodes)) > 1:
                raise BadInput("it holds several episodes; name the data set's folder as the benchmark")
            return _vectors(rows if self.episode is None else rows[episodes == self.episode])
        if file.suffix == ".npy":
            with file.open() as stream:
                return _vectors(np.load(stream))
        if file.suffix == ".json":
            saved = json.loads(file.read())
            return _vectors(_named(saved) if isinstance(saved, dict) else saved)
        arrays = read_npz(file.read(), (*POSES, *NAMES))
        arms = [poses for name, poses in arrays.items() if name in POSES]
        if odd := next((poses.shape for poses in arms if poses.shape[1:] != (4, 4)), None):
            raise BadInput(f"ee_pose must have shape (T, 4, 4), not {odd}")
        if arms:
            return np.hstack([_vectors(poses[: min(map(len, arms))]) for poses in arms])
        return _vectors(_named(arrays)) if arrays else None


def _named(saved: dict[str, Any]) -> Any:
    if name := next((name for name in NAMES if name in saved), None):
        return saved[name]
    raise BadInput(f"it holds none of {', '.join(NAMES)}")


def _vectors(values: Any) -> np.ndarray:
    rows = np.array(values, np.float64)
    if rows.shape[1:] == (4, 4):
        return rows[:, :3, 3]
    if rows.ndim != 2:
        raise BadInput(f"the state must have a row of numbers for each frame, not the shape {rows.shape}")
    # An angle that passes ±π has hardly moved, and its jump would swamp every other coordinate.
    angles = np.abs(rows).max(0, initial=0) <= np.pi + 0.01
    rows[:, angles] = np.unwrap(rows[:, angles], discont=1.5 * np.pi, axis=0)
    return rows


@lru_cache(2)
def _table(file: File) -> tuple[np.ndarray, np.ndarray]:
    """The states, and the episode of each."""
    import pyarrow.parquet as pq

    with file.open(in_part=True) as stream:
        parquet = pq.ParquetFile(stream)
        present = parquet.schema_arrow.names
        name = _named(dict(zip(present, present, strict=True)))
        table = parquet.read([name, *{"episode_index"} & set(present)], use_threads=False)
    episodes = table["episode_index"].to_numpy() if "episode_index" in present else np.zeros(len(table))
    return np.array(table[name].to_pylist(), np.float64).reshape(len(table), -1), episodes
