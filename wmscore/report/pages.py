"""report.html, which needs no other file and no network, and its Markdown twin."""

from functools import cache

import jinja2

from wmscore import storage
from wmscore.report import charts, curves, escaping, grids
from wmscore.report.leaderboard import leaderboard, leaders_line
from wmscore.results.model import Tables
from wmscore.results.runs import steps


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
    environment.globals["box"] = charts
    return environment


def report_files(results: Tables) -> dict[str, bytes]:
    board = leaderboard(results)
    main = board.main_scores
    others = [score for score in board.scores if score not in main]
    horizon = curves.horizon_means(results)
    several = len(results.run["checkpoints"]) > 1
    training = [
        [chart for score in scores if several and (chart := curves.over_training(results, board, score))]
        for scores in (main, others)
    ]
    content = {
        "run": results.run,
        "verdict": results.run["verdict"],
        "leaders": leaders_line(results),
        "board": grids.board_grid(board, main) if main else None,
        "rest": grids.board_grid(board, others) if others else None,
        "lead": grids.lead_grid(results, board),
        "has_steps": steps(results.run["checkpoints"]) is not None,
        "training": training[0],
        "more_training": training[1],
        "horizon": list(curves.over_horizon(results, horizon)),
        "horizon_grid": grids.horizon_grid(results, horizon),
        "splits": list(grids.split_grids(results, board, main)),
        "exhibits": results.exhibits,
        "paths": list(curves.camera_paths(results)),
        "problems": list(grids.problem_grids(results)),
        "provenance": list(grids.provenance_grids(results)),
    }
    return {n: templates().get_template(n).render(content).encode() for n in ("report.html", "report.md")}


def write_report(results: Tables, out: str) -> None:
    for name, content in report_files(results).items():
        storage.write(f"{out}/{name}", content)
