"""Which clips are of one episode, as far as their names tell. Those are not independent."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence

from wmscore.inputs.layouts import Layout

_MOST_CAMERAS = 8
_LIKE_AN_EPISODE = re.compile(r"(?<![a-z])(ep|episode|traj|trajectory|demo)[-_]?\d", re.IGNORECASE)
# The likeliest first.
_GROUPINGS = (
    "{episode}/{camera}",
    "{episode}_{camera}_{start}",
    "{episode}_{camera}",
    "{episode}-{camera}-{start}",
    "{episode}-{camera}",
    "{episode}.{camera}",
)


def episodes_by_folder(paths: Sequence[str]) -> dict[str, tuple[str, str]]:
    """The episode and camera of each EPISODE/CAMERA. Empty where folders look like data sets or splits."""
    places = {path: posixpath.split(path) for path in paths if "/" in path}
    # In EPISODE/CAMERA/rgb, the last name says nothing.
    if len({name for _, name in places.values()}) == 1:
        above = episodes_by_folder([folder for folder, _ in places.values()])
        return {path: above[folder] for path, (folder, _) in places.items() if folder in above}
    sizes = Counter(folder for folder, _ in places.values())
    if not sizes:
        return {}
    names_repeat = 2 * len({name for _, name in places.values()}) <= len(places)
    are_small = max(sizes.values()) <= _MOST_CAMERAS and (names_repeat or len(sizes) >= max(sizes.values()))
    are_named = all(_LIKE_AN_EPISODE.search(posixpath.basename(folder)) for folder in sizes)
    return places if are_named or (are_small and len(sizes) < len(places)) else {}


def likely_grouping(paths: Sequence[str]) -> tuple[str, int] | None:
    """A layout under which these names fall into episodes with several clips, and the number of episodes."""
    for text in _GROUPINGS:
        layout, some = Layout(text), paths[:: len(paths) // 2000 + 1]
        if not all(map(layout.readings, some)):
            continue
        readings = [found[0] for path in paths if (found := layout.readings(path))]
        episodes = {(reading.folder, reading.fields["episode"]) for reading in readings}
        # train_001 and val_001 are two splits. An episode has a number.
        if 1 < len(episodes) <= len(paths) / 1.5 and all(re.search(r"\d", name) for _, name in episodes):
            return text, len(episodes)
    return None
