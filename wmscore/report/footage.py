"""An exhibit's video: which of its frames it has, and its form in the page."""

import base64
from collections.abc import Callable, Mapping
from typing import Any

from wmscore.errors import BadInput
from wmscore.inputs.sources import Source
from wmscore.protocol import Protocol
from wmscore.results.exhibit import worst_frame
from wmscore.schema import FROZEN

# Part of a stored video's key: raise it when the videos change.
VERSION = 1
MOST_FRAMES = 480
PREVIEW_FRAMES = 16


def stretch(exhibit: Mapping[str, Any], most: int = MOST_FRAMES) -> range:
    """All frames, or so many around the worst. The frozen frame is read from the start."""
    first = min(worst_frame(exhibit) - most // 2, exhibit["length"] - most)
    first = 0 if FROZEN in exhibit["checkpoints"] else max(first, 0)
    return range(first, first + most)


def filmed(
    exhibit: Mapping[str, Any],
    reference: Source | None,
    source_of: Callable[[str], Source | None],
    protocol: Protocol,
    most: int = MOST_FRAMES,
    preview: bool = False,
) -> tuple[bytes, dict[str, Any]]:
    """The video and its layout. `source_of` gives a checkpoint's generation of the exhibit's sample."""
    # Imported late: a rerun encodes nothing.
    from wmscore.report.video import side_by_side

    generations = []
    for name in exhibit["checkpoints"]:
        generations.append(None if name == FROZEN else source_of(name))
        if not (reference if name == FROZEN else generations[-1]):
            raise BadInput(f"{name} has no usable clip of this sample")
    if preview:
        frames, planned = stretch(exhibit, PREVIEW_FRAMES), min(exhibit["length"], most)
        return side_by_side(reference, generations, protocol, frames, planned)
    return side_by_side(reference, generations, protocol, stretch(exhibit, most))


def with_video(exhibit: Mapping[str, Any], webm: bytes, layout: Mapping[str, Any]) -> dict[str, Any]:
    return {**exhibit, "video": {**layout, "webm": base64.b64encode(webm).decode()}}
