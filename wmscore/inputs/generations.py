"""Finding each checkpoint's generation of each sample, by id and never by order."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from wmscore import storage
from wmscore.errors import Refused
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import ARRAY_SUFFIXES, VIDEO_SUFFIXES, Source, clips_in, preferring_videos
from wmscore.schema import BASELINES
from wmscore.storage import File

# By checkpoint, then by sample id.
Generations = dict[str, dict[str, Source]]

_LAYOUT_FIELDS = ("id", "dataset", "episode", "camera", "embodiment")


def _normal(path: str) -> str:
    # macOS and Linux spell the same accented name differently.
    return unicodedata.normalize("NFC", path)


def _without_extension(path: str) -> str:
    stem, suffix = posixpath.splitext(path)
    return stem if suffix.lower() in VIDEO_SUFFIXES | ARRAY_SUFFIXES else path


def _paths_of(sample: Sample, layout: str | None) -> list[str]:
    """Where under a checkpoint the sample's generation may be, without an extension."""
    if layout:
        fields = {name: value for name in _LAYOUT_FIELDS if (value := getattr(sample, name))}
        try:
            return [_without_extension(layout).format(**fields)]
        except (KeyError, IndexError, ValueError, AttributeError) as error:
            known = " ".join(f"{{{name}}}" for name in fields)
            raise Refused(f"--layout {layout} does not fit {sample.id}, whose fields are {known}") from error
    paths = [f"{sample.id}/gen", sample.id, _without_extension(sample.id), f"{sample.id}/rgb"]
    if sample.camera:
        episode = f"{sample.dataset}/{sample.episode}"
        paths += [
            f"{episode}/gen",
            f"{sample.embodiment}/{episode}/gen",
            f"{sample.embodiment}/{sample.id}/gen",
        ]
        paths.append(f"{sample.embodiment}/{sample.id}".replace("/", "__"))
    return list(dict.fromkeys(paths))


class Pairing:
    def __init__(self, samples: Sequence[Sample], layout: str | None = None) -> None:
        self.example = _paths_of(samples[0], layout)[0] + ".mp4"
        self._owners: dict[str, list[str]] = defaultdict(list)
        for sample in samples:
            for path in _paths_of(sample, layout):
                self._owners[_normal(path)].append(sample.id)

    def in_checkpoint(self, files: Mapping[str, File]) -> dict[str, Source]:
        return self._paired(clips_in(files).items())

    def in_sweep(self, files: Mapping[str, File]) -> Generations:
        """A checkpoint is any folder with generations under it: `step_N`, `RUN/step_N`, or "" for the top."""
        by_folder: dict[str, list[tuple[str, list[Source]]]] = defaultdict(list)
        for path, found in clips_in(files).items():
            for folder, rest in _splits(path):
                if _normal(rest) in self._owners:
                    by_folder[folder].append((rest, found))
                    break
        # A folder inside a checkpoint holds its previews or logs, unless it is that of its averaged weights.
        names = [
            name
            for name in by_folder
            if "logs" not in name.split("/")
            and (name.endswith("/ema") or not any(up in by_folder for up, _ in _splits(name) if up))
        ]
        return {name: self._paired(by_folder[name]) for name in names if name or len(names) == 1}

    def _paired(self, clips: Iterable[tuple[str, list[Source]]]) -> dict[str, Source]:
        candidates: dict[str, list[Source]] = defaultdict(list)
        for path, found in clips:
            owners = self._owners.get(_normal(path), [])
            if len(owners) > 1:
                raise Refused(
                    f"{found[0].uri} could be the generation of {owners[0]} or of {owners[1]}; "
                    "give each sample a path of its own"
                )
            for owner in owners:
                candidates[owner] += found
        paired = {}
        for name, found in candidates.items():
            paired[name], *others = preferring_videos(found)
            if others:
                raise Refused(
                    f"{name} has two generations, {paired[name].uri} and {others[0].uri}; "
                    "remove one, or choose with --layout"
                )
        return paired


def _splits(path: str) -> Iterator[tuple[str, str]]:
    """Every way to cut a path into a folder and the rest, the shortest folder first."""
    parts = path.split("/")
    return (("/".join(parts[:index]), "/".join(parts[index:])) for index in range(len(parts)))


def files_in_folder(folder: str, without: Iterable[str]) -> dict[str, File]:
    """By relative path. The output folders in `without` may lie among the inputs."""
    own = tuple(f"{uri}/" for uri in without if uri.startswith(f"{folder}/"))
    return {path: file for path, file in storage.list_files(folder).items() if not file.uri.startswith(own)}


def check_checkpoint_names(names: Iterable[str]) -> None:
    if taken := set(names) & set(BASELINES):
        raise Refused(f"the checkpoint {min(taken)} has the name of a baseline; rename it")
