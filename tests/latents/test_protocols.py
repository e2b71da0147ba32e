"""Goal reaching, question answering and their bars."""

import io

import numpy as np
import pytest
import torch
import torch_world.evaluation as peer
from matplotlib.colors import to_hex
from scipy.stats import binomtest
from torch.testing import assert_close
from torch_world.envs.point_mass import PointMass

from wmscore import evaluation, metrics, plots
from wmscore.errors import Refused
from wmscore.evaluation import Episodes, GoalReaching


def test_goal_reaching_agrees_with_torch_world():
    env, start, goal = PointMass(21, size=4), torch.rand(21, 2), torch.rand(21, 2)
    env.coverage = lambda states, goal: 1 / (1 + env.distance(states, goal))

    def run(module):
        torch.manual_seed(1)
        policies = {"greedy": lambda _: 3 * (goal - env.state), "random": module.random_policy(env)}
        return module.goal_reaching(env, policies, start, goal, 5, record=lambda env: env.render())

    ours, theirs = run(evaluation), run(peer)
    for field in ("paths", "distances", "success", "reached", "actions", "positions", "coverage", "frames"):
        assert_close(getattr(ours, field), getattr(theirs, field))
    assert ours.rates() == pytest.approx(theirs.rates())
    for name, row in ours.summary().items():
        # torch-world documents the mean progress, and computes the median.
        expected = theirs.summary()[name] | {
            "progress": metrics.progress(theirs.distances[name]).mean().item()
        }
        assert row.keys() == expected.keys() and row.pop("ms / step") > 0
        assert vars(row.pop("success")) == pytest.approx(vars(expected["success"]))
        assert row == pytest.approx({column: expected[column] for column in row}, rel=1e-5)


class Line:
    """Keeps the array that it is reset with, and updates it in place."""

    def reset(self, start):
        self.state = start
        return start

    def step(self, action):
        self.state += action
        return self.state

    def distance(self, states, goal):
        return abs(states - goal[:, None])[..., 0]

    def success(self, states, goal):
        return self.distance(states, goal) < 0.5


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_states_are_copied_and_success_is_judged_at_the_end(convert):
    start, goal = convert([[0.0], [0.0], [0.0]]), convert([[1.0], [3.0], [6.0]])
    policies = {"forward": lambda state: 0 * state + 1, "idle": lambda state: 0 * state}
    result = evaluation.goal_reaching(Line(), policies, start, goal, 3)
    assert not start.any()
    assert result.paths["forward"][0, :, 0].tolist() == [0, 1, 2, 3]
    forward, idle = result.summary().values()
    assert (forward["success"].value, forward["reached"], forward["steps"]) == (1 / 3, 2 / 3, 2)
    assert (forward["final distance"], forward["progress"]) == pytest.approx((2, (-1 + 1 + 0.5) / 3))
    assert idle["steps"] is None and "nan" not in str(result)


def test_policies_are_compared_in_pairs():
    solved = {"a": range(12), "b": range(2, 13), "c": range(1)}
    result = GoalReaching({name: Episodes([[i in own] for i in range(16)]) for name, own in solved.items()})
    exact = [binomtest(won, won + lost).pvalue for won, lost in [(2, 1), (11, 0), (11, 1)]]
    assert result.comparisons() == [
        ("a", "b", 2, 1, pytest.approx(exact[0])),
        ("a", "c", 11, 0, pytest.approx(3 * exact[1])),
        ("b", "c", 11, 1, pytest.approx(2 * exact[2])),
    ]
    assert GoalReaching(dict.fromkeys("ab", Episodes([[True]]))).comparisons() == [("a", "b", 0, 0, 1.0)]


def test_recorded_episodes_of_different_lengths():
    logged = Episodes(
        reached=[[0, 0, 1], [1], [0, 0]],
        distances=[[2, 3, 0], [0], [4, 3]],
        positions=[[[0], [-1], [2]], [[7]], [[0], [1]]],
        goal=[[2], [7], [4]],
        actions=[[[-1], [3]], [], [[1]]],
        coverage=[[0, 0.5, 0.2], [1], [0, 0]],
    )
    row = GoalReaching({"logged": logged}).summary()["logged"]
    assert row.pop("success").value == 2 / 3
    expected = {"reached": 2 / 3, "steps": 1, "final distance": 0, "progress": 0.625, "SPL": 0.5}
    assert row == expected | {"smoothness": 4, "coverage": 0.5}


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"steps": 0}, "steps"),
        ({"policies": {}}, "policies"),
        ({"goal": np.ones((1, 1))}, "goal"),
        ({"start": np.full((2, 1), np.nan)}, "start"),
        ({"policies": {"lone": lambda state: np.ones(1)}}, "'lone': an action must have shape"),
        ({"policies": {"lost": lambda state: state * np.nan}}, "'lost': distances holds NaN"),
    ],
)
def test_goal_reaching_names_what_it_refuses(changes, named):
    arguments = {"policies": {"p": np.cos}, "start": np.zeros((2, 1)), "goal": np.ones((2, 1)), "steps": 2}
    with pytest.raises(Refused, match=named):
        evaluation.goal_reaching(Line(), **arguments | changes)


@pytest.mark.parametrize(
    "field", [{"distances": [[1, 1, 1]]}, {"actions": np.ones((1, 5, 1))}, {"goal": [[0]]}]
)
def test_recorded_fields_must_line_up(field):
    with pytest.raises(Refused, match=next(iter(field))):
        GoalReaching({"logged": Episodes([[0, 1]], **field)})


COLOURS = ["red", "green", "blue"]


class Looker:
    """Answers with the image's strongest channel, whatever the question."""

    def embed_text(self, texts):
        return torch.eye(3)[[COLOURS.index(text) for text in texts]]

    def retrieve(self, images, bank, questions):
        return (images @ bank.T).argmax(1)


def quiz(count=300):
    images = torch.rand(count, 3) * torch.tensor([1.3, 1, 1])
    kinds = {"strongest": images.argmax(1), "weakest": images.argmin(1)}
    return [
        {"image": images[i], "question": f"{kind}?", "answer": COLOURS[answers[i]], "kind": kind}
        for kind, answers in kinds.items()
        for i in range(count)
    ]


def tokenizer(texts):
    return (texts,)


def test_vqa_agrees_with_torch_world_and_shuffled_images_give_chance():
    items = quiz()
    ours, theirs = (module.vqa(Looker(), items, tokenizer, COLOURS, 64) for module in (evaluation, peer))
    assert ours.accuracy() == theirs.accuracy() == {"strongest": 1, "weakest": 0, "all": 0.5}
    assert ours.majority() == theirs.majority()
    control = evaluation.vqa(Looker(), items, tokenizer, batch_size=64, shuffle_images=True)
    assert control.truths == ours.truths
    assert control.accuracy()["strongest"] < control.majority()["strongest"] < 0.6


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"dataset": []}, "dataset"),
        ({"dataset": [{"image": 0}]}, "dataset has an item without 'question'"),
        ({"dataset": [quiz(1)[0] | {"image": torch.full((3,), torch.nan)}]}, "dataset"),
        ({"dataset": [quiz(1)[0] | {"answer": "Red"}]}, "candidates"),
        ({"candidates": []}, "candidates"),
    ],
)
def test_vqa_names_what_it_refuses(changes, named):
    with pytest.raises(Refused, match=named):
        evaluation.vqa(Looker(), tokenizer=tokenizer, **{"dataset": quiz(2), "candidates": COLOURS} | changes)


def drawn(*arguments, **options):
    figure = plots.bars(*arguments, **options)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure.axes[0]


def test_rates_get_whiskers_and_percentages_and_the_baseline_is_grey():
    rate = metrics.success_rate([1, 1, 1, 0])
    axes = drawn({"push": {"model": rate, "random": metrics.success_rate([0] * 4)}}, baseline="random")
    assert [text.get_text() for text in axes.texts] == ["75%", "0%"]
    assert list(axes.lines[0].get_xdata()) == [rate.low, rate.high]
    assert [to_hex(bar.get_facecolor()) == plots.BASELINE_GREY for bar in axes.patches] == [False, True]
    assert axes.get_xticklabels()[-1].get_text() == "100%"


def test_numbers_may_be_negative_or_absent_and_names_stay_text():
    axes = drawn({r"$\oops$": {"_a": -2.0, "$b^$": 0.5}, "other": {"$b^$": 0.25}}, xlabel="R²")
    assert [bar.get_width() for bar in axes.patches] == [-2, 0.5, 0.25]
    assert [text.get_text() for text in axes.texts] == ["-2", "0.5", "0.25"]
    assert axes.get_xlim()[0] < -2
    assert axes.get_legend().texts[0].get_text() == "_a"


@pytest.mark.parametrize("groups", [{}, {"row": 1.0}, {"row": {"a": np.nan}}, {"row": {"a": "1"}}])
def test_bars_refuse_what_they_cannot_draw(groups):
    with pytest.raises(Refused, match="groups"):
        plots.bars(groups)
