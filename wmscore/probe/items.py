"""One file holds many episodes or test rows. They are the samples that intervals and verdicts rest on."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from wmscore.errors import BadInput
from wmscore.schema import Record

MOST_BLOCKS = 500


@dataclass(frozen=True)
class Items:
    """What one metric found in one file."""

    ids: np.ndarray
    # Items of one episode are not independent.
    episodes: np.ndarray
    # By column, a value for each item; NaN where it has none.
    values: Mapping[str, np.ndarray]
    # Stands for what must be the same for every checkpoint, such as the test labels.
    task: str = ""
    # By column, (items, steps).
    steps: Mapping[str, np.ndarray] = field(default_factory=dict)

    def to_record(self) -> Record:
        arrays = {"ids": self.ids, "episodes": self.episodes}
        arrays |= {f"values.{name}": values.astype(np.float64) for name, values in self.values.items()}
        arrays |= {f"steps.{name}": steps for name, steps in self.steps.items()}
        return Record(arrays=arrays, notes={"task": self.task})

    @classmethod
    def from_record(cls, record: Record) -> Self:
        values, steps = (
            {name.removeprefix(prefix): a for name, a in record.arrays.items() if name.startswith(prefix)}
            for prefix in ("values.", "steps.")
        )
        return cls(record.arrays["ids"], record.arrays["episodes"], values, record.notes["task"], steps)


def fingerprint(truth: object) -> str:
    return hashlib.sha256(np.asarray(truth, np.float32).tobytes()).hexdigest()


def _names(episodes: np.ndarray, count: int) -> np.ndarray:
    if isinstance(episodes, list) or episodes.shape != (count,):
        raise BadInput(f"the episode names must have shape ({count},), one for each row")
    return episodes.astype(str)


def named(kind: str, episodes: np.ndarray | None, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The ids and episodes of rows that are items by themselves: their episode's name, or their number."""
    names = _names(np.arange(count) if episodes is None else episodes, count)
    seen: Counter[str] = Counter()
    ids = []
    for name in names:
        seen[name] += 1
        ids.append(f"{kind} {name}" + (f" #{seen[name]}" if seen[name] > 1 else ""))
    return np.array(ids), np.char.add(f"{kind} ", names)


def pooled(kind: str, by_row: Mapping[str, np.ndarray], episodes: np.ndarray | None, task: str) -> Items:
    """Rows in blocks, since there can be millions: their episodes, or else runs of consecutive rows.

    Blocks differ in size, so a block's value is the mean of all rows plus its own rows' deviations over the
    mean size. The blocks then have the rows' exact mean, and the spread that its interval needs.
    """
    count = len(next(iter(by_row.values())))
    if episodes is None:
        blocks = np.arange(count) * min(count, MOST_BLOCKS) // count
        ends = np.bincount(blocks).cumsum()
        ids = np.array([f"{kind} {a}–{b - 1}" for a, b in zip([0, *ends], ends, strict=False)])
    else:
        names, blocks = np.unique(_names(episodes, count), return_inverse=True)
        ids = np.char.add(f"{kind} of ", names)
    values = {
        name: rows.mean() + np.bincount(blocks, rows - rows.mean()) * len(ids) / count
        for name, rows in by_row.items()
    }
    return Items(ids, ids, values, task)
