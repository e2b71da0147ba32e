"""Pose strings, and how poses are laid onto frames."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wmscore.errors import BadInput
from wmscore.rollout.command import KEYS, Intrinsics, StepSizes, assumed_intrinsics, parse_pose_string

OPPOSITES = dict(
    map(
        str.split,
        ("w s", "d a", "u dn", "l j", "i k", "right left", "up down", "idle idle", "w+l s+j", "a+w d+s"),
    )
)
OPPOSITES |= {back: there for there, back in OPPOSITES.items()}
LEGS = st.lists(st.tuples(st.sampled_from([*KEYS, "w+l", "a+w"]), st.integers(1, 40)), min_size=1, max_size=6)


def poses(legs, form="{}*{}", separator=","):
    return parse_pose_string(separator.join(form.format(*leg) for leg in legs)).c2w


@pytest.mark.parametrize(
    ("keys", "position", "optical_axis"),
    [
        ("w", (0, 0, 0.08), (0, 0, 1)),
        ("d", (0.08, 0, 0), (0, 0, 1)),
        ("u", (0, -0.08, 0), (0, 0, 1)),
        ("l right", (0, 0, 0), (0.052, 0, 0.999)),
        ("i up", (0, 0, 0), (0, -0.052, 0.999)),
    ],
)
def test_one_step(keys, position, optical_axis):
    for key in keys.split():
        start, end = poses([(key, 1)])
        np.testing.assert_array_equal(start, np.eye(4))
        np.testing.assert_allclose(end[:3, 3], position)
        np.testing.assert_allclose(end[:3, 2], optical_axis, atol=5e-4)


def test_a_step_goes_where_the_camera_looks():
    np.testing.assert_allclose(parse_pose_string("l*30,w*10").c2w[-1, :3, 3], (0.8, 0, 0), atol=1e-12)


def test_keys_held_together_walk_a_circle_or_a_diagonal():
    c2w = parse_pose_string("w + l*120  # once around").c2w
    radius = 0.04 / np.sin(np.radians(1.5))
    np.testing.assert_allclose(
        c2w[[30, 60, 120], :3, 3] / radius, [[1, 0, 1], [2, 0, 0], [0, 0, 0]], atol=1e-9
    )
    np.testing.assert_allclose(
        poses([("w+d", 10), ("w+s", 3)])[-1, :3, 3], np.array([0.8, 0, 0.8]) / np.sqrt(2)
    )


def test_other_step_sizes():
    c2w = parse_pose_string("l*9,idle*2,w*2", StepSizes(0.5, 10)).c2w
    np.testing.assert_allclose(c2w[-1, :3, 2:].T, [[1, 0, 0], [1, 0, 0]], atol=1e-12)


@given(LEGS)
def test_retracing_the_steps_returns_through_the_same_poses(legs):
    c2w = poses(legs + [(OPPOSITES[key], count) for key, count in reversed(legs)])
    assert len(c2w) == 2 * sum(count for _, count in legs) + 1
    np.testing.assert_allclose(c2w, c2w[::-1], atol=1e-9)


@given(LEGS, st.sampled_from(["{}-{}", " {} * {} ", "{}*{:03}"]), st.sampled_from([",", ", ", ",\r\n"]))
def test_spellings_agree(legs, form, separator):
    shouted = [(key.upper(), count) for key, count in legs]
    np.testing.assert_array_equal(poses(shouted, form, separator), poses(legs))


@given(LEGS, st.integers(1, 6))
def test_pose_k_belongs_to_frame_k_times_the_stride(legs, stride):
    command = parse_pose_string(",".join(f"{key}*{count}" for key, count in legs) + ",")
    n_frames = stride * (len(command.c2w) - 1) + 1
    assert command.stride(n_frames) == stride
    np.testing.assert_allclose(command.at_frames(n_frames, stride)[::stride], command.c2w, atol=1e-9)


def test_frames_between_poses_are_interpolated():
    c2w = parse_pose_string("w*1,l*1").at_frames(9, 4)
    np.testing.assert_allclose(c2w[:, 2, 3], [0, 0.02, 0.04, 0.06, *[0.08] * 5])
    np.testing.assert_allclose(np.degrees(np.arcsin(c2w[4:, 0, 2])), [0, 0.75, 1.5, 2.25, 3], atol=1e-9)


@pytest.mark.parametrize(
    "text", ["", "w", "w19", "w*", "w*0", "w*-1", "w*1.5", "x*3", "w*1,,a*1", "w*1 a*1", "w+*1", "w+w*1"]
)
def test_a_bad_string_is_told_what_was_expected(text):
    with pytest.raises(BadInput, match=r"expected comma-separated KEY\*COUNT, such as w\*10,a\*5.* w s d a"):
        parse_pose_string(text)


def test_an_endless_string_is_refused():
    with pytest.raises(BadInput, match="at most 1,000,000 steps"):
        parse_pose_string("w*999999999")


@pytest.mark.parametrize(("n_frames", "stated"), [(76, None), (81, None), (10, None), (39, 4)])
def test_a_length_that_fits_nothing(n_frames, stated):
    with pytest.raises(BadInput, match=rf"20 poses .*77 frames \(4 a step\).* the video has {n_frames}$"):
        parse_pose_string("w*19").stride(n_frames, stated)


def test_assumed_intrinsics_are_named():
    wide, note = assumed_intrinsics(832, 480)
    assert wide == (0.50505, 0.89787, 0.5, 0.5)
    assert "assumed minWM's training camera" in note
    narrow, note = assumed_intrinsics(640, 480)
    assert 640 * narrow.fx == pytest.approx(480 * narrow.fy)
    assert "square pixels" in note


@pytest.mark.parametrize("text", ["420,431,416,240", "0.5,0.9,0.5", "nan,1,0.5,0.5", "wide"])
def test_bad_intrinsics(text):
    with pytest.raises(BadInput, match="intrinsics must be"):
        Intrinsics.parse(text)
