"""Which part of a camera's view the scored frames show.

`--crop` either cuts into the view, or cuts the whole view out of a frame with panels or bars.
"""

from math import log

from wmscore import Clip
from wmscore.inputs.intrinsics import Intrinsics
from wmscore.inputs.video import Generation
from wmscore.inputs.views import Box

WHOLE: Box = (0, 0, 1, 1)

_USUAL_ASPECT = 16 / 9
# In logarithms of the aspect ratio: two shapes are the same within the first, and unlike beyond the second.
_SAME, _UNLIKE = 0.05, 0.2


def crop_of(clip: Clip) -> Box:
    return (clip.crop if isinstance(clip, Generation) else None) or WHOLE


def _aspect(clip: Clip) -> float:
    return clip.header.width / clip.header.height


def _is_panel(box: Box, aspect: float) -> bool:
    """Whether it is a cell of a regular grid, with a shape that videos have."""
    left, top, width, height = box
    counts = (1 / width, 1 / height, left / width, top / height)
    return all(abs(count - round(count)) < 0.05 for count in counts) and 0.5 < aspect < 2.4


def part_of_view(generation: Clip, reference: Clip | None, intrinsics: Intrinsics | None) -> Box:
    """The view has the reference's shape, or that which gives the intrinsics square pixels."""
    box, kept = crop_of(generation), _aspect(generation)
    expected = (
        _aspect(reference) if reference else intrinsics.fy / intrinsics.fx if intrinsics else _USUAL_ASPECT
    )
    of_box, of_file = (abs(log(aspect / expected)) for aspect in (kept, kept * box[3] / box[2]))
    if of_file < _SAME < of_box:
        return box
    is_the_view = of_box < _SAME and (reference is not None or of_file > _UNLIKE)
    return WHOLE if is_the_view or _is_panel(box, kept) else box


def view_aspect(generation: Clip, reference: Clip | None) -> float:
    """The whole view's width over its height, as it was saved."""
    _, _, width, height = part_of_view(generation, reference, None)
    return _aspect(generation) * height / width
