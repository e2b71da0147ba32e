"""The videos of a batch, and which pose and prompt belongs to each. They pair by name, never by order."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import replace

from natsort import natsorted

from wmscore import storage
from wmscore.analyze.rollout import checked_pose
from wmscore.errors import BadInput, Refused
from wmscore.inputs.benchmarks import read_benchmark
from wmscore.inputs.generations import files_in_folder
from wmscore.inputs.layouts import Layout
from wmscore.inputs.names import path_pattern
from wmscore.inputs.rows import TABLE_SUFFIXES, text_of
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import ARRAY_SUFFIXES, Source, clips_in
from wmscore.rollout.command import pose_steps
from wmscore.storage import File

POSE_SUFFIXES = (".json", ".txt", ".npy", ".npz", ".tum")
_PROMPT_LETTERS_IN_NAMES = 100

# From a video's id to a sample with its pose and prompt, or with the reason why it has none.
Lookup = Callable[[str], Sample]


def find_videos(target: str, output: str) -> tuple[str, dict[str, Source]]:
    """The folder that a path, glob or layout starts from, and its videos by path without extension."""
    root = uri = storage.resolve(target)
    files = {} if (lone := storage.find(uri)) else files_in_folder(uri, [output])
    if lone:
        root, files = posixpath.dirname(uri), {lone.name: lone}
    elif not files and "{" in uri:
        return _by_layout(uri, output)
    elif not files and (wildcard := re.search(r"[*?\[]", uri)):
        root = posixpath.dirname(uri[: wildcard.start()])
        pattern = path_pattern(uri.removeprefix(root).lstrip("/"))
        files = {
            path: file for path, file in files_in_folder(root, [output]).items() if pattern.fullmatch(path)
        }
    videos = {
        stem if len(found) == 1 else source.uri.removeprefix(f"{root}/"): source
        for stem, found in natsorted(clips_in(files).items())
        for source in found
    }
    if not videos:
        raise Refused(f"there are no videos in, or matching, {target}")
    # Among videos, arrays are poses, latents or records.
    return root, {id: v for id, v in videos.items() if v.files[0].suffix not in ARRAY_SUFFIXES} or videos


def _by_layout(uri: str, output: str) -> tuple[str, dict[str, Source]]:
    """The fields of a layout such as runs/{checkpoint}/pred_{id}.mp4 make each video's id."""
    root = posixpath.dirname(re.split(r"[*?{]", uri)[0])
    layout = Layout(uri.removeprefix(root), "the layout")
    videos: dict[str, Source] = {}
    for path, (source, *others) in natsorted(layout.clips_in(files_in_folder(root, [output])).items()):
        if reading := next((reading for reading in layout.readings(path) if not reading.folder), None):
            id = "/".join(reading.fields.values())
            if other := videos.get(id) or next(iter(others), None):
                raise Refused(f"{other.uri} and {source.uri} are both {id}; give the layout more fields")
            videos[id] = source
    if not videos:
        raise Refused(f"there are no videos matching {uri}")
    return root, videos


def _sample(
    id: str, problem: str | None = None, pose: str | File | None = None, prompt: str | None = None
) -> Sample:
    return Sample(id=id, episode=id, episode_assumed=True, problem=problem, pose=pose, prompt=prompt)


def _in_folder(folder: str, required: bool) -> Lookup:
    files = storage.list_files(folder)
    if required and not files:
        raise Refused(f"there is no file, or folder of pose files, at {folder}")

    def look_up(id: str) -> Sample:
        found = [files[id + suffix] for suffix in POSE_SUFFIXES if id + suffix in files]
        if len(found) > 1:
            return _sample(id, f"both {found[0].name} and {found[1].name} could be its pose file")
        if found:
            return _sample(id, pose=found[0])
        return _sample(
            id, f"{folder} has no {id} with one of {' '.join(POSE_SUFFIXES)}" if required else None
        )

    return look_up


def _in_manifest(file: File, videos: Mapping[str, Source]) -> Lookup:
    rows = {sample.id: sample for sample in read_benchmark(file.uri).samples}

    def look_up(id: str) -> Sample:
        row = rows.get(id) or rows.get(id + posixpath.splitext(videos[id].uri)[1])
        return (
            replace(row, id=id, video=None, mask=None) if row else _sample(id, f"{file.name} has no id {id}")
        )

    return look_up


def _letters(text: str) -> str:
    """What is left of a prompt whichever way a file system or a script tidied it."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", text).casefold()))


def _lines(uri: str) -> list[str]:
    file = storage.find(uri)
    if file is None:
        raise Refused(f"there is no file at {uri}")
    return [line.strip() for line in re.split(r"[\r\n]+", text_of(file)) if line.strip()]


def _in_minwm_lists(poses_uri: str, prompts_uri: str | None) -> Lookup:
    poses = [line for line in _lines(poses_uri) if not line.lstrip().startswith("#")]
    prompts = _lines(prompts_uri) if prompts_uri else [""] * len(poses)
    if len(prompts) != len(poses):
        raise Refused(f"expected a pose for each prompt; got {len(poses)} poses and {len(prompts)} prompts")
    rows = {}
    for number, (pose, prompt) in enumerate(zip(poses, prompts, strict=True)):
        try:
            ending = "".join(f"{key}{count}" for key, count in pose_steps(pose))
        except BadInput as error:
            raise Refused(f"{posixpath.basename(poses_uri)}, pose {number + 1}: {error}") from error
        for beginning in (f"sample_{number:03}", prompt[:_PROMPT_LETTERS_IN_NAMES]):
            rows[_letters(beginning + ending)] = pose, prompt or None

    def look_up(id: str) -> Sample:
        if row := rows.get(_letters(posixpath.basename(id))):
            return _sample(id, None, *row)
        return _sample(
            id, "its name fits no pose: expected PROMPT_a10s9 or sample_000_a10_s9, as minWM writes"
        )

    return look_up


def _lookup(root: str, videos: Mapping[str, Source], poses: str | None, prompts: str | None) -> Lookup:
    file = storage.find(poses) if poses else None
    if file and file.suffix not in TABLE_SUFFIXES:
        return _in_minwm_lists(file.uri, prompts)
    if prompts:
        raise Refused("--prompts goes with --poses, as two text files with a line for each video")
    return _in_manifest(file, videos) if file else _in_folder(poses or root, required=bool(poses))


def samples_of(
    root: str,
    videos: Mapping[str, Source],
    *,
    pose: str | None,
    prompt: str | None,
    poses: str | None,
    prompts: str | None,
) -> list[Sample]:
    """`pose` and `prompt` hold for all. Without a pose, each video takes the pose file of its name."""
    if (pose and poses) or (prompt and prompts):
        raise Refused("give --pose or --poses, and --prompt or --prompts, but not both of a kind")
    look_up = _lookup(root, videos, poses, prompts)
    if pose is not None:
        shared = checked_pose(pose)
        return [_sample(id, pose=shared, prompt=prompt) for id in videos]
    samples = [replace(sample, prompt=sample.prompt or prompt) for sample in map(look_up, videos)]
    if all(sample.problem for sample in samples):
        raise Refused(f"no video has a pose. {samples[0].id}: {samples[0].problem}")
    # An array that is the video is not its own pose file.
    return [replace(s, pose=None) if s.pose in videos[s.id].files else s for s in samples]
