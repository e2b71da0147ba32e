"""Keeps users' names text in spreadsheets, Markdown and LaTeX. The HTML template escapes by itself."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from wmscore.results.wording import printable

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# An underscore inside a word marks nothing up, and step_1000 should stay readable.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|$~&#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {
        **{c: "\\" + c for c in "&%$#_{}"},
        # At the start of a row these would be read as arguments of the line break before them.
        **{c: "{" + c + "}" for c in "[]*`"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "σ": r"$\sigma$",
        "−": "$-$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "†": r"$^\dagger$",
    }
)


def to_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Text that would start a formula gets an apostrophe in front. Numbers stay as they are."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for row in (header, *rows):
        writer.writerow(
            f"'{x}" if isinstance(x, str) and x.lstrip(" ").startswith(_FORMULA_STARTS) else x for x in row
        )
    return buffer.getvalue()


def markdown(text: object) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(str(text)))


def latex(text: object) -> str:
    return re.sub("-(?=-)", "-{}", printable(str(text)).translate(_LATEX))
