"""Faults laid onto any clip of (T,H,W,3) uint8 frames, for the rollout gauntlet and the tests."""

import io

import av
import cv2
import numpy as np

from wmscore.inputs.encoding import h264


def after_h264(frames: np.ndarray) -> np.ndarray:
    with av.open(io.BytesIO(h264(frames))) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def with_tail(frames: np.ndarray, start: int, tail: np.ndarray | int) -> np.ndarray:
    spoiled = frames.copy()
    spoiled[start:] = tail
    return spoiled


def noise_tail(frames: np.ndarray, start: int) -> np.ndarray:
    return with_tail(
        frames, start, np.random.default_rng(0).integers(256, size=frames[start:].shape, dtype="u1")
    )


def grainy(frames: np.ndarray, levels: float) -> np.ndarray:
    noise = np.random.default_rng(0).standard_normal(frames.shape, np.float32)
    return (frames + levels * noise).clip(0, 255).astype(np.uint8)


def frozen(frames: np.ndarray) -> np.ndarray:
    return with_tail(frames, 1, frames[0])


def warped(frame: np.ndarray, homography: np.ndarray) -> np.ndarray:
    size = frame.shape[1::-1]
    return cv2.warpPerspective(frame, homography, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def zoomed(frames: np.ndarray, nearer: float = 0.3) -> np.ndarray:
    """The first frame as a poster, which the camera nears by this share of its distance."""
    centre = (np.array(frames.shape[2:0:-1]) - 1) / 2
    scales = 1 / np.linspace(1, 1 - nearer, len(frames))
    zooms = (np.r_[cv2.getRotationMatrix2D(tuple(centre), 0, scale), [[0, 0, 1]]] for scale in scales)
    return np.array([warped(frames[0], zoom) for zoom in zooms])


def slid(frames: np.ndarray, widths: float = 0.2) -> np.ndarray:
    """The first frame as a poster, which the camera passes."""
    shifts = np.linspace(0, -widths * frames.shape[2], len(frames))
    return np.array([warped(frames[0], np.array([[1, 0, x], [0, 1, 0], [0, 0, 1]])) for x in shifts])


def turned(frame: np.ndarray, degrees: float) -> np.ndarray:
    """The view after a yaw, with a focal length of half the width."""
    height, width, _ = frame.shape
    camera = np.array([[width / 2, 0, width / 2], [0, width / 2, height / 2], [0, 0, 1]])
    return warped(frame, camera @ cv2.Rodrigues(np.radians([0, degrees, 0]))[0] @ np.linalg.inv(camera))


def burning(frames: np.ndarray, gain: float = 1.8) -> np.ndarray:
    """Contrast and saturation rise steadily to `gain` times their own."""
    gains = np.linspace(1, gain, len(frames), dtype=np.float32)[:, None, None, None]
    return ((frames - np.float32(frames[0].mean())) * gains + frames[0].mean()).clip(0, 255).astype(np.uint8)


def _draw_keys(frame: np.ndarray, pressed: int, opacity: float) -> None:
    height, side, drawn = len(frame), len(frame) // 9, frame.copy()
    places = [(side + 4, 2), (0, 1), (side + 4, 1), (2 * side + 8, 1)]
    corners = [(x + side // 3, height - row * (side + 4) - side // 4) for x, row in places]
    for index, (x, y) in enumerate(corners):
        cv2.rectangle(
            drawn, (x, y), (x + side, y + side), (30, 120, 255) if index == pressed else (0, 0, 0), -1
        )
    frame[:] = cv2.addWeighted(drawn, opacity, frame, 1 - opacity, 0)
    for letter, (x, y) in zip("WASD", corners, strict=True):
        cv2.putText(
            frame, letter, (x + side // 5, y + side * 3 // 4), 0, side / 40, (255,) * 3, 2, cv2.LINE_AA
        )


def with_keys(frames: np.ndarray, opacity: float = 0.6) -> np.ndarray:
    """Translucent key icons, of which another lights up every sixth frame."""
    frames = frames.copy()
    for index, frame in enumerate(frames):
        _draw_keys(frame, index // 6 % 4, opacity)
    return frames


def with_display(frames: np.ndarray) -> np.ndarray:
    """Key icons, a map, a line of text and a weapon: some 15% of the frame."""
    frames, (height, width) = with_keys(frames, 1), frames.shape[1:3]
    blocks = np.random.default_rng(0).integers(256, size=(2, 12, 16, 3), dtype=np.uint8)
    h, w = height // 4, width // 5
    panels = [cv2.resize(each, (w, h), interpolation=cv2.INTER_NEAREST) for each in blocks]
    frames[:, 4 : 4 + h, 4 : 4 + w], frames[:, -h:, -2 * w : -w] = panels
    for index, frame in enumerate(frames):
        text = f"HP 100  AMMO {90 - index // 4 % 90}"
        cv2.putText(frame, text, (width // 2, height // 10), 0, width / 800, (255, 255, 0), 2, cv2.LINE_AA)
    return frames
