"""Which of a folder's pictures are a clip's frames, and in what order."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low

from wmscore.errors import BadInput
from wmscore.storage import File

_WHOLE = re.compile(r"(?:^-)?\d+")
_DECIMAL = re.compile(r"(?:^-)?\d+(?:\.\d+)?")
# Times and uneven strides waver, but less than this.
_GAP = 1.6


def _stem(file: File) -> str:
    return posixpath.splitext(file.name)[0]


def series_in(pictures: Sequence[File]) -> dict[str, list[File]]:
    """By what their names share, such as `pred_*.png`."""
    found = defaultdict(list)
    for file in pictures:
        found[_DECIMAL.sub("*", _stem(file)) + file.suffix].append(file)
    return dict(found)


def frames_among(pictures: Sequence[File]) -> list[File]:
    """The one series in numeric order. Lone pictures beside it are previews."""
    series = {name: files for name, files in series_in(pictures).items() if _DECIMAL.search(_stem(files[0]))}
    long = {name: files for name, files in series.items() if len(files) > 1}
    numbered = [file for files in series.values() for file in files]
    if 2 * sum(map(len, long.values())) <= len(numbered) or len(long) > 1:
        # Names such as 0001_a8f3.png each have a tail of their own.
        if len(series) > 4 and len({_WHOLE.findall(_stem(file))[0] for file in numbered}) == len(numbered):
            return _in_order(numbered)
        if len(series) > 1:
            names = sorted(long or series)
            likely = next((name for name in names if re.search("pred|gen|fake", name)), names[-1])
            raise BadInput(
                f"its folder mixes the pictures {' and '.join(names[:4])}; keep one series, "
                f"or choose it with a layout such as '{{id}}/{likely}'"
            )
    return _in_order(next(iter(long.values()), numbered or list(pictures)))


def _in_order(files: list[File]) -> list[File]:
    if len(files) < 2:
        return files
    problems = []
    # 1.10.png follows 1.9.png, but 0.15.png comes before 0.2.png.
    for pattern in (_WHOLE, _DECIMAL):
        columns = zip(*(map(float, pattern.findall(_stem(file))) for file in files), strict=False)
        numbers = next((column for column in columns if len(set(column)) > 1), None)
        if numbers is None or len(set(numbers)) < len(files):
            continue
        order = sorted(zip(numbers, files, strict=True), key=lambda pair: pair[0])
        steps = [after[0] - before[0] for before, after in pairwise(order)]
        gap = next((i for i, step in enumerate(steps) if step > _GAP * median_low(steps)), None)
        if gap is None:
            return [file for _, file in order]
        problems.append(f"its frames have a gap between {order[gap][1].name} and {order[gap + 1][1].name}")
    raise BadInput(
        problems[0]
        if problems
        else f"its pictures, such as {files[0].name} and {files[1].name}, are not one numbered series; "
        "give each series a folder, or choose one with a layout"
    )
