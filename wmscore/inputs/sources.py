"""Which listed files make up a clip."""

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from natsort import natsorted

from wmscore import storage
from wmscore.errors import Refused
from wmscore.storage import File

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".gif"})
ARRAY_SUFFIXES = frozenset({".npy", ".npz"})
IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg"})

_SMALL_BYTES = 16 << 20
# Files that lie beside clips and are never one.
_BYSTANDERS = frozenset({"overlay", "gripper_scenario", "episode_meta"})


@dataclass(frozen=True, slots=True)
class Source:
    """One video or array file, or a folder's frames in order."""

    uri: str
    files: tuple[File, ...]
    # Of a clip in memory, whose one file is only its version.
    frames: np.ndarray | None = field(default=None, repr=False, compare=False)

    @classmethod
    def in_memory(cls, name: str, frames: np.ndarray) -> Self:
        """Of RGB uint8 frames (T, H, W, 3), which are not copied."""
        frames = np.ascontiguousarray(frames)
        version = File.in_memory(name, repr(frames.shape).encode() + hashlib.sha256(frames.data).digest())
        return cls(version.uri, (replace(version, content=None),), frames)

    @classmethod
    def of(cls, file: File) -> Self:
        return cls(file.uri, (file,))

    def fetched(self) -> Self:
        """Holding its bytes if they are few, so that they travel between actors with it."""
        if self.frames is not None or sum(file.size for file in self.files) > _SMALL_BYTES:
            return self
        return type(self)(self.uri, tuple(file.fetched() for file in self.files))


def _frame_folder(frames: list[File]) -> Source:
    return Source(posixpath.dirname(frames[0].uri), tuple(natsorted(frames, key=lambda file: file.name)))


def clips_in(files: Mapping[str, File]) -> dict[str, list[Source]]:
    """The clips of a listing, by relative path without extension. One path may have several."""
    clips: dict[str, list[Source]] = defaultdict(list)
    frames: dict[str, list[File]] = defaultdict(list)
    for path, file in files.items():
        stem = posixpath.splitext(path)[0]
        if file.suffix in VIDEO_SUFFIXES | ARRAY_SUFFIXES and posixpath.basename(stem) not in _BYSTANDERS:
            clips[stem].append(Source.of(file))
        elif file.suffix in IMAGE_SUFFIXES and any(map(str.isdigit, posixpath.basename(stem))):
            frames[posixpath.dirname(path)].append(file)
    # Pictures beside a video are its thumbnails, and an array named like it holds its actions or latents.
    holders = {posixpath.dirname(stem) for stem, found in clips.items() if any(map(_is_video, found))}
    for folder, pictures in frames.items():
        if folder and folder not in holders and len(pictures) > 1:
            clips[folder].append(_frame_folder(pictures))
    return {stem: preferring_videos(found) for stem, found in clips.items()}


def _is_video(source: Source) -> bool:
    return source.files[0].suffix in VIDEO_SUFFIXES


def preferring_videos(sources: list[Source]) -> list[Source]:
    """Arrays count as clips only where no video or frame folder has their name."""
    return [source for source in sources if source.files[0].suffix not in ARRAY_SUFFIXES] or sources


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
    return _frame_folder(frames) if frames else None
