"""Packaged job files for what other repositories write, and how they score it.

Where one lists several layouts, the files decide.
"""

from collections.abc import Collection, Iterable
from importlib.resources import files
from typing import Any

import yaml

from wmscore import storage
from wmscore.inputs.benchmarks import describes_itself
from wmscore.inputs.layouts import Layout, without_extension
from wmscore.inputs.sources import CLIP_SUFFIXES

PRESETS = tuple(
    sorted(f.name.removesuffix(".yaml") for f in files(__name__).iterdir() if f.name.endswith(".yaml"))
)


def _first_fitting(layouts: list[str], paths: Collection[str]) -> int | None:
    stems = [without_extension(path) for path in paths if path.lower().endswith(tuple(CLIP_SUFFIXES))]
    return next((i for i, text in enumerate(layouts) if any(map(Layout(text).readings, stems))), None)


def preset_settings(name: str, generations: Iterable[str], benchmark: str | None) -> dict[str, Any]:
    values = yaml.safe_load(files(__name__).joinpath(f"{name}.yaml").read_text("utf-8"))
    if isinstance(values.get("layout"), list):
        paths = [path for folder in generations for path in storage.list_files(folder)]
        index = _first_fitting(values["layout"], paths) or 0
        # Each layout has its own tiles, if they are listed too.
        values |= {
            key: values[key][index] for key in ("layout", "tiles") if isinstance(values.get(key), list)
        }
    if layouts := values.pop("reference_layout", None):
        references = storage.list_files(benchmark) if benchmark else {}
        found = None if describes_itself(references) else _first_fitting(layouts, references)
        values["reference_layout"] = None if found is None else layouts[found]
    return values
