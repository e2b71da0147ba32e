"""Every format gives back the poses that were written, however the file was saved."""

import json
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.rollouts.support import npy, npz
from wmscore.errors import BadInput
from wmscore.rollout.command import parse_pose_string, poses_from
from wmscore.rollout.pose_files import parse_pose_file

POSE = "w*4,l*3,i*2,a*3"
C2W = parse_pose_string(POSE).c2w
INTRINSICS = (0.5, 0.9, 0.45, 0.55)


def matrix(width, height, intrinsics=INTRINSICS):
    fx, fy, cx, cy = np.multiply(intrinsics, (width, height, width, height)).tolist()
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


def minwm(c2w, k=None):
    entries = {
        str(n): {"extrinsic": pose.tolist(), "K": k or matrix(1920, 1080)} for n, pose in enumerate(c2w)
    }
    # Sorted as text, "10" comes before "2".
    return json.dumps(entries | {"_metadata": {"fps": 16}}, sort_keys=True, indent=1)


def episode(c2w, **arrays):
    matrices = np.tile(matrix(1280, 720), (len(c2w), 1, 1))
    return npz(camera_extrinsic=np.linalg.inv(c2w), camera_intrinsic=matrices, **arrays)


def kitti(c2w):
    return lines(c2w[:, :3].reshape(-1, 12))


def tartanair(c2w):
    """The camera's x is forward, its y right and its z down."""
    quaternions = Rotation.from_matrix(c2w[:, :3, [2, 0, 1]]).as_quat()
    return lines(np.c_[c2w[:, :3, 3], quaternions])


def colmap_images(c2w):
    """Ids, world-to-camera poses with qw first, and names, from the last frame back."""
    for n, w2c in reversed(list(enumerate(np.linalg.inv(c2w)))):
        yield (
            99 - n,
            [*np.roll(Rotation.from_matrix(w2c[:3, :3]).as_quat(), 1), *w2c[:3, 3]],
            f"my frame {n}.png",
        )


def colmap(c2w):
    heading = (
        "#   IMAGE_ID, QW, QX, QY, QZ, TX, TY, TZ, CAMERA_ID, NAME\n#   POINTS2D[] as (X, Y, POINT3D_ID)\n"
    )
    return heading + "".join(
        f"{id} {lines([pose]).strip()} 1 {name}\n{'10.5 20.5 -1 ' * (id % 5)}\n"
        for id, pose, name in colmap_images(c2w)
    )


def colmap_binary(c2w):
    return struct.pack("<Q", len(c2w)) + b"".join(
        struct.pack("<I7dI", id, *pose, 1) + name.encode() + struct.pack("<xQddq", 1, 10.5, 20.5, -1)
        for id, pose, name in colmap_images(c2w)
    )


def transforms(c2w, **camera):
    frames = [
        {"file_path": f"./take#2/r_{n}", "transform_matrix": (pose * (1, -1, -1, 1)).tolist()}
        for n, pose in enumerate(c2w)
    ]
    camera = camera or {"fl_x": 400, "fl_y": 540, "cx": 360, "cy": 330, "w": 800, "h": 600}
    return json.dumps(camera | {"frames": frames[::-1]}, indent=1)


TEXTS = {write.__name__: write for write in (tum, realestate, minwm, kitti, tartanair, colmap, transforms)}
TEXTS |= {
    "list": lambda c2w: json.dumps(c2w.tolist()),
    "16 columns": lambda c2w: lines(c2w.reshape(-1, 16)),
    "numbered": lambda c2w: lines(np.c_[range(len(c2w)), c2w[:, :3].reshape(-1, 12)]),
    "blocks": lambda c2w: lines(c2w.reshape(-1, 4)),
}
FORMATS = {name: lambda c2w, write=write: write(c2w).encode() for name, write in TEXTS.items()}
FORMATS |= {
    "npy": npy,
    "episode": episode,
    "colmap binary": colmap_binary,
    "batch of one": lambda c2w: npy(c2w[None, :, :3]),
    "rows": lambda c2w: npy(c2w.reshape(1, -1, 16)),
    "npz": lambda c2w: npz(cam_c2w=c2w[None], depths=np.ones(3), K=matrix(1, 1)),
    "npz inverted": lambda c2w: npz(w2cs=np.linalg.inv(c2w)),
}
WITH_INTRINSICS = ("realestate", "minwm", "transforms", "episode", "npz")


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32), length=st.integers(2, 14))
def test_a_round_trip(name, seed, length):
    rng = np.random.default_rng(seed)
    c2w = poses_from(Rotation.random(length, rng).as_matrix(), rng.normal(0, 5, (length, 3)))
    command = parse_pose_file(FORMATS[name](c2w), (1280, 720))
    np.testing.assert_allclose(command.c2w, c2w, atol=1e-6)
    assert command.intrinsics == (pytest.approx(INTRINSICS) if name in WITH_INTRINSICS else None)
    np.testing.assert_allclose(command.at_frames(length, 1), np.linalg.inv(c2w[0]) @ c2w, atol=1e-6)


ANY_TEXT = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n"),
    "indented": lambda text: "  " + text.replace("\n", " \n\t"),
    "comments": lambda text: "#TODO! was x y z qw qx qy qz\n" + text.replace("\n", " # checked\n"),
    "no last newline": str.rstrip,
}
TABLES = {
    "tabs": lambda text: text.replace(" ", "\t"),
    "trailing commas": lambda text: text.replace(" ", ", ").replace("\n", ",\n") + ",,,\n",
    "semicolons": lambda text: text.replace(" ", ";"),
    "quoted": lambda text: "\n".join('"' + row.replace(" ", '","') + '"' for row in text.splitlines()),
    "headings": lambda text: "Camera of take 2\ntime,tx,ty,tz,qx,qy,qz,qw\n" + text,
}


@pytest.mark.parametrize("habit", ANY_TEXT)
def test_text_as_editors_save_it(habit):
    for text in (POSE + ",\n", *(write(C2W) for write in TEXTS.values())):
        np.testing.assert_allclose(parse_pose_file(ANY_TEXT[habit](text).encode()).c2w, C2W, atol=1e-6)


@pytest.mark.parametrize("habit", TABLES)
def test_tables_as_spreadsheets_save_them(habit):
    for write in (tum, realestate, kitti, tartanair):
        np.testing.assert_allclose(parse_pose_file(TABLES[habit](write(C2W)).encode()).c2w, C2W, atol=1e-6)


REFUSED = {
    "is empty": b" \r\n",
    "neither UTF-8": tum(C2W).encode("utf-16"),
    "line 1: cannot read 'n/a' as a number": tum(C2W).replace("0.000000000", "n/a", 1).encode(),
    "line 2: cannot read '#N/A'": b"0 0 0 0 0 0 0 1\n#N/A 1 0 0 0 0 0 1\n2 2 0 0 0 0 0 1",
    "line 2: .* decimal points": realestate(C2W).replace(" ", ";").replace(".", ",").encode(),
    "line 14: expected": (tum(C2W) + "13 0 0").encode(),
    "have 5 numbers; expected 7 .TartanAir": b"0 1 2 3 4",
    "unit quaternion": b"0 0 0 0 0 0 0 0",
    "one pose string.* 2 lines": b"w*19\na*19\n",
    "KEY\\*COUNT": b"forward*19",
    '"0" has none': json.dumps({"1": {"extrinsic": np.eye(4).tolist()}}).encode(),
    "cannot read the pose file.* line 1": b"[[1, 2],]",
    "shape \\(T,4,4\\); got \\(13, 9\\)": npy(C2W[:, :3, :3].reshape(-1, 9)),
    "a batch of 2 paths": npy(np.array([C2W, C2W])),
    "both poses and extrinsics": npz(poses=C2W, extrinsics=C2W),
    "Save actions with their names": npy(np.zeros((9, 6))),
    "differ in length": npz(keyboard=np.zeros((9, 4)), mouse=np.zeros((8, 2))),
    "the keyboard as .* got \\(9, 7\\)": npz(keyboard=np.zeros((9, 7))),
    "images.bin, whole": colmap_binary(C2W)[:-3],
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
    for _ in range(60):
        start = rng.integers(len(content))
        end = start + rng.choice([0, 1, 20, len(content)])
        try:
            c2w = parse_pose_file(content[:start] + rng.bytes(rng.integers(2)) + content[end:]).c2w
        except BadInput:
            refusals += 1
        else:
            assert np.isfinite(c2w).all()
    assert refusals > 10


@pytest.mark.parametrize(
    ("heading", "order"),
    [
        ("# timestamp tx ty tz qw qx qy qz", [0, 1, 2, 3, 7, 4, 5, 6]),
        ("q_w,q_x,q_y,q_z,speed,x [m],y [m],z [m],frame", [7, 4, 5, 6, 1, 1, 2, 3, 0]),
        ("# was x y z qw qx qy qz", range(8)),
    ],
)
def test_columns_are_taken_by_their_names(heading, order):
    table = np.loadtxt(tum(C2W).splitlines())[:, order]
    np.testing.assert_allclose(parse_pose_file(f"{heading}\n{lines(table)}".encode()).c2w, C2W, atol=1e-6)


@pytest.mark.parametrize("size", [(832, 480), (1280, 720), (1920, 1080), (2048, 1024), (854, 480), (1, 1)])
def test_k_is_read_by_its_principal_point(size):
    centred = (0.5, 0.9, 0.5, 0.5)
    assert parse_pose_file(minwm(C2W, matrix(*size, centred)).encode()).intrinsics == pytest.approx(centred)


def test_a_field_of_view_takes_the_videos_shape():
    content = transforms(C2W, camera_angle_x=np.pi / 2).encode()
    assert parse_pose_file(content, aspect=1.5).intrinsics == pytest.approx((0.5, 0.75, 0.5, 0.5))


def test_a_convention_names_the_direction_the_axes_or_both():
    opengl = C2W * (1, -1, -1, 1)
    for content, words in (
        (npy(np.linalg.inv(C2W)), "World-to-camera"),
        (npy(opengl), "blender"),
        (npy(np.linalg.inv(opengl)), "opengl w2c"),
        (realestate(C2W).encode(), "w2c"),
        (realestate(opengl).encode(), "opengl"),
        (POSE.encode(), "w2c"),
    ):
        np.testing.assert_allclose(parse_pose_file(content).read_as(words).c2w, C2W, atol=1e-6)
    with pytest.raises(BadInput, match="expected c2w or w2c"):
        parse_pose_file(npy(C2W)).read_as("c2w,w2c")


def test_a_keyboard_and_a_mouse_walk_on_level_ground():
    keyboard = np.repeat([[1, 0, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 0]], 5, axis=0)
    mouse = np.repeat([[0, 0.2], [0.01, 0], [0, -0.2], [0.2, 0]], 5, axis=0)
    expected = parse_pose_string("w+l*5,w+a*5,s+d+j*5,w*5").c2w
    document = json.dumps({"keyboard": keyboard.tolist(), "mouse": mouse.tolist()}).encode()
    for content in (npz(keyboard_condition=keyboard[None], mouse_condition=mouse[None]), document):
        command = parse_pose_file(content)
        np.testing.assert_allclose(command.c2w[:16], expected[:16], atol=1e-9)
        np.testing.assert_allclose(command.c2w[:, :3, 3], expected[:, :3, 3], atol=1e-9)
        assert command.c2w[-1, 1, 2] == pytest.approx(-np.sin(np.radians(15)))
        assert [command.stride(n_frames) for n_frames in (20, 21, 81)] == [1, 1, 4]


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
