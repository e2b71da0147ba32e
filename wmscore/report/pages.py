"""report.html, which needs no other file and no network, and its Markdown twin."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from importlib.resources import files
from itertools import chain, islice
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from wmscore import storage
from wmscore.report import escaping, explanations, grids
from wmscore.report.captions import basis
from wmscore.report.leaderboard import leaderboard, leaders_line
from wmscore.report.page_data import PageData, as_json
from wmscore.report.race import race_grid, race_line
from wmscore.report.short_names import with_short_names
from wmscore.report.short_table import column_of, short_columns
from wmscore.results.model import Tables
from wmscore.results.wording import counted, listed

# What chats and mail take as an attachment.
MOST_BYTES = 24_500_000
_MOST_BYTES_SERVED = 200_000_000
_SCRIPTS = ("data", "address", "dom", "tables", "chooser", "plots", "charts", "player", "compare", "main")
# Users' text is escaped, so only the template can have written this.
_DATA_MARK = "<!--data-->"


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("wmscore.report"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"md": escaping.markdown, "tex": escaping.latex}
    environment.globals |= {"explanation": explanations.explanation, "baselines": explanations.BASELINES}
    return environment


@cache
def _assets() -> dict[str, Markup]:
    def read(name: str) -> str:
        return files("wmscore.report").joinpath(name).read_text(encoding="utf-8")

    # Developer tools would ask for the source map.
    library = read("vendor/chart.umd.min.js").partition("//# sourceMappingURL")[0]
    return {
        "style": Markup(read("templates/report.css")),
        "library": Markup(f"/*\n{read('vendor/LICENSES.txt')}*/\n{library}"),
        "script": Markup("\n".join(read(f"templates/{name}.js") for name in _SCRIPTS)),
    }


class Report:
    def __init__(self, results: Tables) -> None:
        self._results, self._board = results, leaderboard(results)
        self._short = short_columns(results, self._board)
        self._data = PageData(results, self._board, [column.score for column in self._short])

    @cached_property
    def _shared(self) -> dict[str, Any]:
        results, board = self._results, self._board
        return {
            "run": results.run,
            "verdict": results.run["verdict"],
            "basis": basis(results),
            "leaders": leaders_line(results),
            "race_line": race_line(results),
            "race": race_grid(results, board),
            "lead": grids.lead_grid(results, board),
            "splits": list(grids.split_grids(results, board, board.main_scores)),
            "problems": list(grids.problem_grids(results)),
            "provenance": list(grids.provenance_grids(results)),
        }

    def markdown(self) -> bytes:
        results, board, main = self._results, self._board, self._board.main_scores
        others = [score for score in board.scores if score not in main]
        content = {
            "board": grids.board_grid(board, main) if main else None,
            "rest": grids.board_grid(board, others) if others else None,
            "horizon": grids.horizon_grid(results, self._data.rows, self._data.horizons),
            "clips": results.exhibits["clips"],
        }
        return templates().get_template("report.md").render(self._shared | content).encode()

    def html(self, served: bool = False) -> bytes:
        """A page that is `served` asks its server for the clips that it lacks."""
        results, board, verdict = self._results, self._board, self._results.run["verdict"]
        findings = [(text, results.exhibits["evidence"].get(text)) for text in verdict["findings"]]
        if leaders := self._shared["leaders"]:
            findings.append((leaders, results.exhibits["leaders"] or [{"section": "scores"}]))
        content = {
            "served": served,
            "title": _title(results),
            "board": board,
            "short": self._short,
            "columns": [column_of(board, score) for score in board.scores],
            "findings": [(text, [*_links(found or self._named_in(text))]) for text, found in findings],
            "meanings": {board.heading(score): explanations.explanation(score) for score in board.scores},
            "has_short_names": bool(self._data.short_names),
            "brief": partial(with_short_names, short=self._data.short_names),
            "data_mark": Markup(_DATA_MARK),
        }
        page = templates().get_template("report.html").render(self._shared | content | _assets())
        macros: Any = templates().get_template("parts.html").make_module(content)
        splits = (
            (f"split {grid.score}", str(macros.table(grid, "split"))) for grid in self._shared["splits"]
        )
        parts = chain(islice(splits, len(self._short)), self._data.parts(), splits)
        room = (_MOST_BYTES_SERVED if served else MOST_BYTES) - len(page.encode())
        data = _within(room, self._data.essentials() | {"served": served}, parts)
        return page.replace(_DATA_MARK, data).encode()

    def _named_in(self, finding: str) -> list[dict[str, Any]]:
        """The evidence of a finding that came without any, as those of format 1 do."""
        words = {word.strip(".,:;()") for word in finding.split()}
        named = [name for name in self._results.run["checkpoints"] if name in words]
        return [{"section": "scores", "pick": named}]


def _title(results: Tables) -> tuple[str, str]:
    """What the name is of, and the name."""
    verdict, names = results.run["verdict"], results.run["checkpoints"]
    if len(names) == 1 and "race" not in results.run:
        return "", names[0]
    if not verdict["best"]:
        return "", "No recommendation"
    tied = verdict["tied"]
    others = listed(tied) if len(tied) < 2 else counted(len(tied), "other")
    return f"Recommended, tied with {others}" if tied else "Recommended", verdict["best"]


def _links(evidence: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, str]]:
    """Each link's label, and its address as templates/address.js reads it."""
    sections = {"problems": "what is missing", "provenance": "how it was scored", "scores": "the scores"}
    tells_scores = len({found.get("score") for found in evidence}) > 1
    for found in evidence:
        if "section" in found:
            yield (
                sections[found["section"]],
                urlencode({"pick": found.get("pick", ()), "at": found["section"]}, True),
            )
            continue
        names, sample = found["checkpoints"], found["sample"]
        address = {**dict(zip("ab", names, strict=False)), "score": found["score"] or ()}
        address |= {"clip": sample, "of": names, "on": address["score"]} if sample else {}
        label = found.get("label") or " vs ".join(names) + f" on {found['score']}" * tells_scores
        yield label, urlencode(address | {"at": "compare" if names[1:] else "clips"}, True)


def _within(room: int, essentials: Mapping[str, Any], parts: Iterable[tuple[str, Any]]) -> str:
    """JSON with as many of the parts as fit, and the names of the others."""
    kept, left_out, head = [], [], as_json(essentials)
    room -= len(head)
    for name, part in parts:
        entry = f"[{as_json(name)},{as_json(part)}]"
        if len(entry) < room:
            kept.append(entry)
            room -= len(entry) + 1
        else:
            left_out.append(name)
    return f'{{"essentials":{head},"leftOut":{as_json(left_out)},"parts":[{",".join(kept)}]}}'


def report_files(results: Tables) -> dict[str, bytes]:
    report = Report(results)
    return {"report.html": report.html(), "report.md": report.markdown()}


def write_report(results: Tables, out: str) -> None:
    for name, content in report_files(results).items():
        storage.write(f"{out}/{name}", content)
