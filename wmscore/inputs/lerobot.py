"""LeRobot data sets. Version 2 has a file for each episode and camera; version 3 joins episodes in one."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from wmscore.errors import Refused, one_line
from wmscore.inputs.rows import text_of
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import Source
from wmscore.inputs.states import NAMES, States
from wmscore.inputs.views import View
from wmscore.storage import File

INFO = "meta/info.json"


def camera_name(key: str) -> str:
    """`observation.images.wrist` is the camera `wrist`."""
    return re.sub(r"^observations?\.(images?\.)?", "", key)


def lerobot_samples(uri: str, files: Mapping[str, File]) -> list[Sample]:
    """One for each episode and camera."""
    try:
        return list(_samples(uri, json.loads(text_of(files[INFO])), files))
    except Refused:
        raise
    except (KeyError, ValueError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
        raise Refused(f"cannot read {uri} as a LeRobot data set: {cause}") from error


def _samples(uri: str, info: dict[str, Any], files: Mapping[str, File]) -> Iterator[Sample]:
    version = info["codebase_version"]
    if not version.startswith(("v2", "v3")):
        raise Refused(f"{uri} is a LeRobot data set of {version}; convert it to v2 or v3")
    cameras = [
        key
        for key, feature in info["features"].items()
        if feature["dtype"] == "video" and not (feature.get("info") or {}).get("video.is_depth_map")
    ]
    if not cameras:
        raise Refused(f"{uri} has no videos; pictures inside its Parquet files are not read")
    is_joined = version.startswith("v3")
    for episode in _episodes_of_v3(files) if is_joined else _episodes_of_v2(files):
        index, task = int(episode["episode_index"]), next(iter(episode.get("tasks") or ()), None)

        def path(template: str, part: str, **more: str) -> str:
            if is_joined:
                place = {name: episode[f"{part}/{name}"] for name in ("chunk_index", "file_index")}  # noqa: B023
            else:
                place = {"episode_chunk": index // info["chunks_size"], "episode_index": index}  # noqa: B023
            return info[template].format(**place, **more)

        table = files.get(path("data_path", "data")) if info["features"].keys() & NAMES else None
        for key in cameras:
            video = files.get(wanted := path("video_path", f"videos/{key}", video_key=key))
            view = View()
            if is_joined:
                view = View(seconds=(episode[f"videos/{key}/from_timestamp"], None), frames=episode["length"])
            yield Sample(
                id=f"{index:06d}/{camera_name(key)}",
                episode=f"{index:06d}",
                camera=camera_name(key),
                robot=info.get("robot_type"),
                labels=(("task", task),) if task else (),
                video=Source(video.uri, (video,), view) if video else None,
                prompt=task,
                meta=table and States(table, episode=index),
                problem=None if video else f"the reference {wanted} is missing",
            )


def _episodes_of_v2(files: Mapping[str, File]) -> list[dict[str, Any]]:
    return [json.loads(line) for line in text_of(files["meta/episodes.jsonl"]).split("\n") if line.strip()]


def _episodes_of_v3(files: Mapping[str, File]) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet as pq

    tables = [file for path, file in files.items() if re.fullmatch(r"meta/episodes/.*\.parquet", path)]
    if not tables:
        raise KeyError("meta/episodes/")
    for file in tables:
        with file.open() as stream:
            parquet = pq.ParquetFile(stream)
            names = [name for name in parquet.schema_arrow.names if not name.startswith("stats/")]
            yield from parquet.read(names, use_threads=False).to_pylist()
