"""Several clips in one picture: the truth beside the prediction, and cameras beside each other."""

import re
from dataclasses import dataclass
from typing import Self

from wmscore.inputs.views import Box

_ROLES = dict.fromkeys(("real", "gt", "truth"), "real") | dict.fromkeys(("gen", "pred"), "gen")
_EXAMPLE = "such as real,gen or real:left,real:right/gen:left,gen:right"


@dataclass(frozen=True)
class Tiles:
    # By camera. A tile without one has None.
    generated: dict[str | None, Box]
    real: dict[str | None, Box]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Commas go across, and slashes down. A dash is a tile to leave out."""
        boxes: dict[str, dict[str | None, Box]] = {"gen": {}, "real": {}}
        rows = [row.split(",") for row in re.sub(r"\s", "", text).split("/")]
        if len(set(map(len, rows))) > 1:
            raise ValueError("every row must have as many tiles; write - for one to leave out")
        for y, row in enumerate(rows):
            for x, cell in enumerate(row):
                word, _, camera = cell.partition(":")
                if cell == "-":
                    continue
                if word.lower() not in _ROLES:
                    raise ValueError(f"a tile is real, gen or -, {_EXAMPLE}; not {cell!r}")
                found = boxes[_ROLES[word.lower()]]
                if (camera or None) in found:
                    raise ValueError(f"{cell} is there twice; name the cameras, {_EXAMPLE}")
                found[camera or None] = x / len(row), y / len(rows), 1 / len(row), 1 / len(rows)
        generated, real = boxes["gen"], boxes["real"]
        if (
            not generated
            or (real and real.keys() != generated.keys())
            or (None in generated and len(generated) > 1)
        ):
            raise ValueError(
                f"expected a gen tile for each camera, and a real one for all or none, {_EXAMPLE}"
            )
        return cls(generated, real)
