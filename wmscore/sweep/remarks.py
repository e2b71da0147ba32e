"""What the reader of a sweep should know about its inputs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from wmscore.inputs.episodes import likely_grouping
from wmscore.inputs.sample import Sample
from wmscore.results.wording import counted, listed


def on_passed_over(passed_over: Mapping[str, Sequence[str]], checkpoints: Sequence[str]) -> Iterator[str]:
    """A folder without any checkpoint is named itself, in place of its files."""
    used = {name.partition("/")[0] for name in checkpoints}
    for reason, paths in passed_over.items():
        by_folder = defaultdict(list)
        for path in paths:
            top, slash, _ = path.partition("/")
            by_folder[top if slash and top not in used else ""].append(path)
        names = [f"{top} (such as {own[0]})" for top, own in by_folder.items() if top] + by_folder[""]
        yield f"{listed(names, 3)} {'was' if len(names) == 1 else 'were'} left out: {reason}."


def on_independence(samples: Sequence[Sample], kind: str | None) -> Iterator[str]:
    """`kind` is the benchmark's."""
    if not all(sample.episode_assumed for sample in samples):
        return
    start = "The clips are taken as independent, which makes intervals too narrow if they are not. "
    videos = Counter(sample.video.uri for sample in samples if sample.video)
    if grouping := likely_grouping([sample.id for sample in samples]):
        layout, count = grouping
        remedy = {"manifest": "a column 'episode'", None: f"--layout '{layout}'"}.get(kind)
        remedy = remedy or f"--reference-layout '{layout}'"
        yield f"{start}Their names look like {counted(count, 'episode')}; {remedy} would group them."
    elif kind == "manifest" and len(videos) < videos.total():
        yield f"{start}Rows share a video; if they are windows of one episode, add a column 'episode'."


def on_labels(samples: Sequence[Sample]) -> Iterator[str]:
    names = sorted({name for sample in samples for name, _ in sample.labels if name not in sample.grouped_by})
    if names:
        yield (
            f"The manifest's {listed([repr(name) for name in names], 8)}: kept in samples.parquet, "
            f"and not used in scoring. --group-by {names[0]} reports by one."
        )
