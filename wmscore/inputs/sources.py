"""Which listed files make up a clip."""

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from wmscore import storage
from wmscore.errors import BadInput, Refused, Unavailable
from wmscore.inputs.frame_folders import frames_among, series_in
from wmscore.inputs.views import View
from wmscore.storage import File

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".gif"})
# These hold a model's weights or latents more often than frames.
TENSOR_SUFFIXES = frozenset({".safetensors", ".pt", ".pth"})
ARRAY_SUFFIXES = frozenset({".npy", ".npz"}) | TENSOR_SUFFIXES
_MAYBE_ANIMATED = frozenset({".png", ".apng", ".webp", ".avif"})
IMAGE_SUFFIXES = _MAYBE_ANIMATED | {".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".ppm", ".pgm", ".tga", ".jp2"}
CLIP_SUFFIXES = VIDEO_SUFFIXES | ARRAY_SUFFIXES | IMAGE_SUFFIXES

# A workflow or a colour profile may come before the part of a PNG that says it is animated.
HEAD_BYTES = 1 << 20

_SMALL_BYTES = 16 << 20
_WHOLE = View()
# Files that lie beside clips and are never one.
_BYSTANDERS = frozenset(
    {"overlay", "gripper_scenario", "episode_meta", "state", "states", "action", "actions"}
)


@dataclass(frozen=True, slots=True)
class Source:
    """One video or array file, or a folder's frames in order; and the part of that which is the clip."""

    uri: str
    files: tuple[File, ...]
    view: View = _WHOLE
    # Why its files make no clip, such as a gap among frames.
    problem: str | None = None
    # Of a clip in memory, whose one file is only its version.
    frames: np.ndarray | None = field(default=None, repr=False, compare=False)

    @classmethod
    def in_memory(cls, name: str, frames: np.ndarray) -> Self:
        """Of RGB uint8 frames (T, H, W, 3), which are not copied."""
        frames = np.ascontiguousarray(frames)
        version = File.in_memory(name, repr(frames.shape).encode() + hashlib.sha256(frames.data).digest())
        return cls(version.uri, (replace(version, content=None),), frames=frames)

    @classmethod
    def of(cls, file: File) -> Self:
        return cls(file.uri, (file,))

    @property
    def name(self) -> str:
        return posixpath.basename(self.uri)

    def definition(self) -> dict[str, Any]:
        """All that it depends on but its files' content."""
        return self.view.definition() | ({"problem": self.problem} if self.problem else {})

    def seen(self, **view: Any) -> Self:
        """With these parts of its view changed."""
        is_same = all(getattr(self.view, name) == value for name, value in view.items())
        return self if is_same else replace(self, view=replace(self.view, **view))

    def fetched(self) -> Self:
        """Holding its bytes if they are few, and all needed, so that they travel between actors with it."""
        is_large = sum(file.size for file in self.files) > _SMALL_BYTES
        if self.frames is not None or self.problem or self.view.is_excerpt or is_large:
            return self
        return replace(self, files=tuple(file.fetched() for file in self.files))


def frame_folder(pictures: Sequence[File]) -> Source:
    folder = posixpath.dirname(pictures[0].uri)
    try:
        return Source(folder, tuple(frames_among(pictures)))
    except BadInput as error:
        return Source(folder, tuple(pictures), problem=str(error))


def is_animation(head: bytes) -> bool:
    """From the first bytes of a PNG, a WebP or an AVIF."""
    if head.startswith(b"RIFF"):
        return head[12:16] == b"VP8X" and bool(int.from_bytes(head[20:21]) & 2)
    return head[4:12] == b"ftypavis" or (
        head.startswith(b"\x89PNG") and b"acTL" in head.partition(b"IDAT")[0]
    )


@lru_cache(1 << 16)
def is_animated(file: File) -> bool:
    for count in (4096, HEAD_BYTES) if file.suffix in _MAYBE_ANIMATED and file.size else ():
        with suppress(Unavailable):
            head = file.read(0, min(count, file.size))
            if is_animation(head) or b"IDAT" in head or not head.startswith(b"\x89PNG"):
                return is_animation(head)
    return False


def clips_in(files: Mapping[str, File], beside_videos: bool = False) -> dict[str, list[Source]]:
    """The clips of a listing, by relative path without extension. One path may have several.

    Pictures beside a video are taken for its thumbnails, unless `beside_videos`.
    """
    pictures: dict[str, list[File]] = defaultdict(list)
    for path, file in files.items():
        if file.suffix in IMAGE_SUFFIXES:
            pictures[posixpath.dirname(path)].append(file)
    # One look tells for a whole series.
    series = [each for found in pictures.values() for each in series_in(found).values()]
    looks = storage.concurrently(lambda each: is_animated(each[0]) or is_animated(each[-1]), series)
    animated = {file.uri for each, look in zip(series, looks, strict=True) if look for file in each}

    clips: dict[str, list[Source]] = defaultdict(list)
    holders = set()
    for path, file in files.items():
        folder, name = posixpath.split(stem := posixpath.splitext(path)[0])
        is_video = file.suffix in VIDEO_SUFFIXES or file.uri in animated
        is_bystander = name in _BYSTANDERS or (name == "preview" and folder in pictures)
        if (is_video or file.suffix in ARRAY_SUFFIXES) and not is_bystander:
            clips[stem].append(Source.of(file))
            holders |= {folder} if is_video else set()
    for folder, found in pictures.items():
        frames = [file for file in found if file.uri not in animated and re.search(r"\d.*\.", file.name)]
        if folder and len(frames) > 1 and (beside_videos or folder not in holders):
            clips[folder].append(frame_folder(frames))
    return {stem: preferring_videos(found) for stem, found in clips.items()}


def preferring_videos(sources: list[Source]) -> list[Source]:
    """An array named like a video or a frame folder holds its actions or latents, and pictures beside a video
    are its thumbnails."""
    if len(sources) == 1:
        return sources
    holders = {posixpath.dirname(s.uri) for s in sources if s.files[0].suffix in VIDEO_SUFFIXES}

    def rank(source: Source) -> int:
        suffix = source.files[0].suffix
        return (source.uri in holders) + 2 * (suffix in ARRAY_SUFFIXES) + 4 * (suffix in TENSOR_SUFFIXES)

    best = min(map(rank, sources))
    return [source for source in sources if rank(source) == best]


def pose_at(text: str) -> str | File:
    """A pose string as it is, or the pose file that the text names."""
    if not re.search(r"\.[a-z]+$|/", text.strip(), re.IGNORECASE):
        return text.strip()
    if file := storage.find(storage.resolve(text.strip())):
        return file
    raise Refused(f"there is no pose file at {text}")


def source_at(uri: str) -> Source | None:
    """The file or the folder of frames that a user named."""
    if file := storage.find(uri):
        return Source.of(file)
    listed = storage.list_files(uri)
    frames = [file for path, file in listed.items() if "/" not in path and file.suffix in IMAGE_SUFFIXES]
    return frame_folder(frames) if frames else None
