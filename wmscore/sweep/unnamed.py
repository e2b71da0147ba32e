"""Files such as pred-samples-0.gif, whose names say neither which sample nor which checkpoint they are of."""

import posixpath
from collections.abc import Sequence
from contextlib import suppress

from wmscore.errors import BadInput, Unavailable
from wmscore.inputs.generations import Match
from wmscore.inputs.video import Clip
from wmscore.protocol import Protocol

_LOOKS = 4


def folders_are_samples(matches: Sequence[Match], protocol: Protocol, in_one_checkpoint: bool) -> bool:
    """The `matches` take their folders for checkpoints, which they are if they all hold the same truth."""
    from wmscore.inputs.grids import look_alike

    by_name = {posixpath.basename(match.checkpoint): match for match in matches}
    if not by_name or "" in by_name:
        return False
    # A/clip and B/clip are two checkpoints' generations of one clip.
    if in_one_checkpoint or len(by_name) == 1 < len({match.checkpoint for match in matches}):
        return True
    truths = []
    for match in list(by_name.values())[:: len(by_name) // _LOOKS + 1]:
        with suppress(BadInput, Unavailable):
            truths.append(Clip(match.source.seen(box=match.truth), protocol).first_frame())
    return not all(look_alike(truths[0], other) for other in truths)
