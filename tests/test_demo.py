"""The demo's checkpoints have known faults, so its recommendations are known."""

import wmscore
from wmscore.demo import robots


def test_the_sharp_robots_that_move_wrongly_win_on_appearance_alone(weights, tmp_path):
    robots.write_robots(str(tmp_path), samples=3, length=9, size=(120, 160))
    places = {name: tmp_path / name for name in ("benchmark", "generations", "out")}
    settings = places | {"protocol": "native", "metrics": "motion,lpips", "weights": weights}
    assert wmscore.score(**settings).best == "step_3000"
    order = wmscore.score(**settings, rank_by="lpips").run["verdict"]["order"]
    assert set(order[:2]) == {"step_2000", "step_5000"}
