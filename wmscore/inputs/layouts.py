"""Layouts: patterns of paths, whose fields name a clip's checkpoint, sample, start and seed."""

import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from wmscore import storage
from wmscore.errors import Refused
from wmscore.inputs.names import WILDCARD, path_pattern
from wmscore.inputs.sources import CLIP_SUFFIXES, IMAGE_SUFFIXES, Source, clips_in, frame_folder, is_animated
from wmscore.storage import File

# Those that say which sample a clip is of.
SAMPLE_FIELDS = ("id", "dataset", "episode", "camera", "embodiment")
FIELDS = ("checkpoint", *SAMPLE_FIELDS, "start", "seed")

# A format such as {start:06d} may follow the name; padding never matters.
_FIELD = re.compile(r"\{(\w*)(?::[^{}]*)?\}")
_OPEN = re.compile(rf"(\{{\w+\}}|{WILDCARD})")
_NUMBERS = ("start", "seed")
_NUMBER, _NAME, _PATH = (re.compile(pattern, re.DOTALL) for pattern in (r"\d+", "[^/]+", ".+"))


def normal(path: str) -> str:
    # macOS and Linux spell the same accented name differently.
    return unicodedata.normalize("NFC", path)


def without_extension(path: str, suffixes: Collection[str] = CLIP_SUFFIXES) -> str:
    stem, suffix = posixpath.splitext(path)
    return stem if suffix.lower() in suffixes else path


def splits(path: str) -> Iterator[tuple[str, str]]:
    """Every way to cut a path into a folder and the rest, the shortest folder first."""
    parts = path.split("/")
    return (("/".join(parts[:index]), "/".join(parts[index:])) for index in range(len(parts)))


class Reading(NamedTuple):
    # What comes before the part of the path that the layout describes.
    folder: str
    fields: dict[str, str]


class Layout:
    """It describes the end of a path, whatever the extension."""

    def __init__(
        self,
        text: str,
        flag: str = "--layout",
        known: Collection[str] = FIELDS,
        suffixes: Collection[str] = CLIP_SUFFIXES,
    ) -> None:
        self.text, self.flag = text, flag
        pattern = normal(text.strip().replace("\\", "/")).removeprefix("./").strip("/")
        pattern = _FIELD.sub(lambda match: f"{{{match[1].lower()}}}", pattern)
        self.fields = _FIELD.findall(pattern)
        stem = without_extension(pattern, suffixes)
        self.suffix = pattern.removeprefix(stem).lower()
        if set(self.fields) - set(known) or re.search("[{}]", _FIELD.sub("", pattern)):
            names = " ".join(f"{{{name}}}" for name in known)
            raise Refused(f"{flag} {text} has a field that is unknown; the fields are {names}")
        self._tokens = [token for token in _OPEN.split(stem) if token]
        self._allowed = {
            token: path_pattern(token) for token in self._tokens if re.fullmatch(WILDCARD, token)
        }
        self._words = [token for token in self._tokens if not _OPEN.fullmatch(token)]

    def readings(self, path: str, spanning: Collection[str] = ()) -> list[Reading]:
        """Every way to read a path without its extension, the likeliest first.

        Only the `spanning` fields may hold several folders.
        """
        path = normal(path)
        if not all(word in path for word in self._words):
            return []
        found = [
            Reading(folder, fields)
            for folder, rest in splits(path)
            for fields in self._parses(self._tokens, rest, 0, {}, spanning)
        ]

        def likelihood(reading: Reading) -> tuple[object, ...]:
            # Wildcards take what they can. An episode or a step ends with its number, as in ep_12_wrist_left.
            fields, episode = reading.fields, reading.fields.get("episode", "")
            taken = sum(map(len, fields.values()))
            checkpoint = fields.get("checkpoint", "")
            step = (0, len(checkpoint)) if checkpoint[-1:].isdigit() else (1, -len(checkpoint))
            return len(reading.folder), taken, step, not episode[-1:].isdigit(), -len(episode)

        return sorted(found, key=likelihood)

    def _parses(
        self, tokens: list[str], text: str, start: int, fields: dict[str, str], spanning: Collection[str]
    ) -> Iterator[dict[str, str]]:
        if not tokens:
            yield from [fields] * (start == len(text))
            return
        token, *rest = tokens
        name = token[1:-1] if token[0] == "{" else None
        if not name and token not in self._allowed:
            if text.startswith(token, start):
                yield from self._parses(rest, text, start + len(token), fields, spanning)
            return
        allowed = self._allowed.get(token) or (
            _NUMBER if name in _NUMBERS else _PATH if name in spanning else _NAME
        )
        follows_at_once = bool(rest) and rest[0] not in self._words
        for end in range(start, len(text) + 1) if rest else [len(text)]:
            if rest and not follows_at_once and not text.startswith(rest[0], end):
                continue
            # With nothing between two fields, as in base12, neither a number nor a word is cut.
            joint = text[max(end - 1, 0) : end + 1]
            is_cut = start < end < len(text) and (joint.isdigit() or joint.isalpha())
            if is_cut and follows_at_once and "?" not in (token, rest[0]):
                continue
            value = text[start:end]
            if allowed.fullmatch(value) and fields.get(name or "", value) == value:
                yield from self._parses(rest, text, end, fields | {name: value} if name else fields, spanning)

    def clips_in(self, files: Mapping[str, File]) -> dict[str, list[Source]]:
        """As `sources.clips_in`. A layout of pictures makes one clip of all that have the same fields."""
        if self.suffix not in IMAGE_SUFFIXES:
            return clips_in(files)
        groups: dict[tuple[object, ...], dict[str, File]] = {}
        for path, file in files.items():
            if file.suffix == self.suffix and (readings := self.readings(without_extension(path))):
                groups.setdefault((readings[0].folder, *readings[0].fields.values()), {})[path] = file

        def clip(pictures: list[File]) -> Source:
            is_whole = len(pictures) == 1 and is_animated(pictures[0])
            return Source.of(pictures[0]) if is_whole else frame_folder(pictures)

        found = storage.concurrently(lambda group: clip(list(group.values())), groups.values())
        return {
            without_extension(min(group)): [source]
            for group, source in zip(groups.values(), found, strict=True)
        }
