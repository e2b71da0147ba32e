"""CSV that a spreadsheet opens without running any of it."""

import csv
import io
from collections.abc import Iterable, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Text that would start a formula gets an apostrophe in front. Numbers stay as they are."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for row in (header, *rows):
        writer.writerow(
            f"'{x}" if isinstance(x, str) and x.lstrip(" ").startswith(_FORMULA_STARTS) else x for x in row
        )
    return buffer.getvalue()
