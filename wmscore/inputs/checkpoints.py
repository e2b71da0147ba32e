"""Which folders of a listing are checkpoints, and what looks like generations and is not scored."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from wmscore.inputs.generations import TRUTH, Match, Pairing, chosen
from wmscore.inputs.layouts import splits
from wmscore.inputs.sources import ARRAY_SUFFIXES, CLIP_SUFFIXES, TENSOR_SUFFIXES, Source
from wmscore.storage import File

_AVERAGED = re.compile(r"(^|[-_])ema($|[-_\d])", re.IGNORECASE)
_TRUTH = re.compile(rf"{TRUTH}s?([-_]videos?)?", re.IGNORECASE)
_NOT_FRAMES = re.compile(r"latent|feature|embed", re.IGNORECASE)
# What may have a sample's name without being meant as its generation.
_NOTES = {
    "",
    ".json",
    ".jsonl",
    ".txt",
    ".csv",
    ".yaml",
    ".yml",
    ".log",
    ".md",
    ".html",
    ".tmp",
    ".part",
    ".wav",
}


class Found(NamedTuple):
    matches: list[Match]
    # By reason, the paths of what is not scored.
    passed_over: dict[str, list[str]]


def generations_in(files: Mapping[str, File], pairing: Pairing, is_checkpoint: bool = False) -> Found:
    """A checkpoint is any folder with generations under it: `step_N`, `RUN/step_N`, or "" for the top."""
    files = {path: file for path, file in files.items() if not _is_log(path, pairing, file)}
    clips = pairing.clips_in(files)
    matches, passed_over = pairing.matches(clips), defaultdict(list)
    by_checkpoint: dict[str, list[Match]] = defaultdict(list)
    for match in matches:
        by_checkpoint[match.checkpoint].append(match)
    kept = []
    for name, own in by_checkpoint.items():
        if reason := _why_no_checkpoint(name, by_checkpoint, is_checkpoint and not pairing.names_checkpoints):
            passed_over[reason].append(name or own[0].source.name)
        else:
            kept += own
    kept = chosen(kept)

    paired = {match.source.uri for match in matches}
    holders = {posixpath.dirname(match.source.uri) for match in matches}
    with_videos = {
        posixpath.dirname(m.source.uri) for m in matches if m.source.files[0].suffix not in ARRAY_SUFFIXES
    }
    for path, found in clips.items():
        source = found[0]
        # Beside videos, arrays are their actions or latents, and pictures are plots.
        is_aside = source.uri in holders or (
            source.files[0].suffix in ARRAY_SUFFIXES and posixpath.dirname(source.uri) in with_videos
        )
        if not (source.uri in paired or is_aside or source.files[0].suffix in TENSOR_SUFFIXES):
            passed_over["no sample has such a name; --layout describes other paths"].append(
                path + posixpath.splitext(source.uri)[1] * (len(source.files) == 1)
            )
    for reason, path in _unread(files, clips, pairing, kept):
        passed_over[reason].append(path)
    return Found(kept, dict(passed_over))


def _is_log(path: str, pairing: Pairing, file: File) -> bool:
    """Under a folder `logs`, unless that is a part of its sample's name."""
    if "logs" not in path.split("/")[:-1]:
        return False
    matches = pairing.read(posixpath.splitext(path)[0], Source.of(file))
    return all("logs" in match.checkpoint.split("/") for match in matches)


def _why_no_checkpoint(name: str, found: Mapping[str, list[Match]], only_top: bool) -> str | None:
    above = [up for up, _ in splits(name) if up and up in found]
    if only_top:
        return "it lies inside a checkpoint" if name and "" in found else None
    if not name and any(other and not _AVERAGED.search(other) for other in found):
        return "it lies beside the checkpoints' folders, and in none of them"
    if above and not _AVERAGED.search(name.removeprefix(f"{above[-1]}/")):
        return "it lies inside another checkpoint, as previews do; --checkpoint NAME=FOLDER scores it"
    are_arrays = all(match.source.files[0].suffix in ARRAY_SUFFIXES for match in found[name])
    is_sibling = "/" in name and any(
        posixpath.dirname(o) == posixpath.dirname(name) for o in found if o != name
    )
    if is_sibling and _TRUTH.fullmatch(posixpath.basename(name)):
        return "its name says that it holds the truth; --checkpoint NAME=FOLDER scores it"
    if are_arrays and is_sibling and _NOT_FRAMES.fullmatch(re.split(r"[/_-]", name)[-1].rstrip("s")):
        return "its name says that it holds no frames"
    return None


def _unread(
    files: Mapping[str, File], clips: Mapping[str, list[Source]], pairing: Pairing, kept: Collection[Match]
) -> Iterator[tuple[str, str]]:
    """The files that are no clip, and have the name of a generation that is lacking."""
    read = {file.uri for found in clips.values() for source in found for file in source.files}
    scored = {(match.checkpoint, match.sample.id) for match in kept}
    for path, file in files.items():
        stem = posixpath.splitext(path)[0]
        if file.uri in read or file.suffix in _NOTES or stem in clips:
            continue
        # A folder of pictures in another format has its sample's name too.
        names = [stem, posixpath.dirname(path)] if pairing.has_benchmark and stem[-1:].isdigit() else [stem]
        matches = [match for name in names for match in pairing.read(name, Source.of(file))]
        if any((match.checkpoint, match.sample.id) not in scored for match in matches):
            if file.suffix not in CLIP_SUFFIXES:
                yield f"{file.suffix} is not a format that is read", path
            elif pairing.has_benchmark:
                yield "a lone picture is no clip", path
