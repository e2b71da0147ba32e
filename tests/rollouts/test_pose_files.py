"""Every format gives back the poses that were written, however the file was saved."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.rollouts.support import npy, npz
from wmscore.errors import BadInput
from wmscore.rollout.command import parse_pose_string, poses_from
from wmscore.rollout.pose_files import parse_pose_file

POSE = "w*4,l*3,i*2,a*3"
C2W = parse_pose_string(POSE).c2w
INTRINSICS = (0.5, 0.9, 0.45, 0.55)


def matrix(width, height):
    fx, fy, cx, cy = np.multiply(INTRINSICS, (width, height, width, height)).tolist()
    return [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]


def lines(rows):
    return "".join(" ".join(f"{value:.9f}" for value in row) + "\n" for row in rows)


def tum(c2w):
    return lines(
        [n, *pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()] for n, pose in enumerate(c2w)
    )


def realestate(c2w):
    rows = ([n, *INTRINSICS, 0, 0, *np.linalg.inv(pose)[:3].ravel()] for n, pose in enumerate(c2w))
    return "https://example.org/watch?v=1\n" + lines(rows)


def minwm(c2w):
    entries = {str(n): {"extrinsic": pose.tolist(), "K": matrix(1920, 1080)} for n, pose in enumerate(c2w)}
    # Sorted as text, "10" comes before "2".
    return json.dumps(entries | {"_metadata": {"fps": 16}}, sort_keys=True, indent=1)


def episode(c2w, **arrays):
    matrices = np.tile(matrix(1280, 720), (len(c2w), 1, 1))
    return npz(camera_extrinsic=np.linalg.inv(c2w), camera_intrinsic=matrices, **arrays)


TEXTS = {"tum": tum, "realestate": realestate, "minwm": minwm, "list": lambda c2w: json.dumps(c2w.tolist())}
FORMATS = {name: lambda c2w, write=write: write(c2w).encode() for name, write in TEXTS.items()}
FORMATS |= {"npy": npy, "npz": episode}


@pytest.mark.parametrize("name", FORMATS)
@given(seed=st.integers(0, 2**32), length=st.integers(2, 14))
def test_a_round_trip(name, seed, length):
    rng = np.random.default_rng(seed)
    c2w = poses_from(Rotation.random(length, rng).as_matrix(), rng.normal(0, 5, (length, 3)))
    command = parse_pose_file(FORMATS[name](c2w), (1280, 720))
    np.testing.assert_allclose(command.c2w, c2w, atol=1e-6)
    assert command.intrinsics == (None if name in ("tum", "list", "npy") else pytest.approx(INTRINSICS))
    np.testing.assert_allclose(command.at_frames(length, 1), np.linalg.inv(c2w[0]) @ c2w, atol=1e-6)


ANY_TEXT = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n"),
    "indented": lambda text: "  " + text.replace("\n", " \n\t"),
    "no last newline": str.rstrip,
}
TABLES = {
    "tabs": lambda text: text.replace(" ", "\t"),
    "trailing commas": lambda text: text.replace(" ", ", ").replace("\n", ",\n") + ",,,\n",
    "semicolons": lambda text: text.replace(" ", ";"),
    "quoted": lambda text: "\n".join('"' + row.replace(" ", '","') + '"' for row in text.splitlines()),
    "comments": lambda text: "# take 2\n" + text.replace("\n", " # checked\n"),
    "headings": lambda text: "Camera of take 2\ntime,tx,ty,tz,qx,qy,qz,qw\n" + text,
}


@pytest.mark.parametrize("habit", ANY_TEXT)
def test_text_as_editors_save_it(habit):
    for text in (POSE + ",\n", *(write(C2W) for write in TEXTS.values())):
        np.testing.assert_allclose(parse_pose_file(ANY_TEXT[habit](text).encode()).c2w, C2W, atol=1e-6)


@pytest.mark.parametrize("habit", TABLES)
def test_tables_as_spreadsheets_save_them(habit):
    for write in (tum, realestate):
        np.testing.assert_allclose(parse_pose_file(TABLES[habit](write(C2W)).encode()).c2w, C2W, atol=1e-6)


REFUSED = {
    "is empty": b" \r\n",
    "neither UTF-8": tum(C2W).encode("utf-16"),
    "line 1: expected 8 numbers.*n/a": tum(C2W).replace("0.000000000", "n/a", 1).encode(),
    "line 2: expected 8 numbers.*#N/A": b"0 0 0 0 0 0 0 1\n#N/A 1 0 0 0 0 0 1\n2 2 0 0 0 0 0 1",
    "line 2: .* decimal points": realestate(C2W).replace(" ", ";").replace(".", ",").encode(),
    "line 14: expected": (tum(C2W) + "13 0 0").encode(),
    "in the order time x y z qx qy qz qw": ("# time x y z qw qx qy qz\n" + tum(C2W)).encode(),
    "unit quaternion": b"0 0 0 0 0 0 0 0",
    "one pose string.* 2 lines": b"w*19\na*19\n",
    "KEY\\*COUNT": b"forward*19",
    '"0" has none': json.dumps({"1": {"extrinsic": np.eye(4).tolist()}}).encode(),
    "cannot read the pose file.* line 1": b"[[1, 2],]",
    "shape \\(T,4,4\\); got \\(13, 16\\)": npy(C2W.reshape(-1, 16)),
    "pose 1 is not a rotation": npy(C2W.swapaxes(1, 2)),
    "pose 0 is not a rotation": npy(C2W * (-1, 1, 1, 1)),
    "pose 2 is not a rotation": npy(np.r_[C2W[:2], np.nan * C2W[:1]]),
    "expected camera_extrinsic.* holds ee_pose": npz(ee_pose=C2W),
    "pickle": npy(np.array([{}])),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_cause(message):
    with pytest.raises(BadInput, match=message):
        parse_pose_file(REFUSED[message])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_file_gives_finite_poses_or_a_message(name):
    content, rng, refusals = FORMATS[name](C2W), np.random.default_rng(0), 0
    for _ in range(300):
        start = rng.integers(len(content))
        end = start + rng.choice([0, 1, 20, len(content)])
        try:
            c2w = parse_pose_file(content[:start] + rng.bytes(rng.integers(2)) + content[end:]).c2w
        except BadInput:
            refusals += 1
        else:
            assert np.isfinite(c2w).all()
    assert refusals > 50


def test_a_fixed_camera_of_a_robot_with_two_arms():
    arms = {f"ee_pose_{side}": C2W for side in ("left", "right")}
    content = npz(camera_extrinsic=C2W[-1], camera_intrinsic=matrix(640, 480), **arms)
    command = parse_pose_file(content, (640, 480))
    assert command.intrinsics == pytest.approx(INTRINSICS)
    np.testing.assert_allclose(command.at_frames(49, 1), np.tile(np.eye(4), (49, 1, 1)), atol=1e-12)


def test_a_robots_trembling_is_no_commanded_travel():
    c2w = parse_pose_string("l*9").c2w
    c2w[:, :3, 3] = np.random.default_rng(0).normal(1, 0.0005, (10, 3))
    found = parse_pose_file(episode(c2w)).at_frames(10, 1)
    np.testing.assert_allclose(found, parse_pose_string("l*9").c2w, atol=1e-9)
