"""Arrays as clips: which one, which of its axes are which, and its values as RGB levels."""

from collections.abc import Iterator, Mapping
from typing import IO

import cv2
import numpy as np

from wmscore.errors import BadInput
from wmscore.inputs.frames import Frame, check_size
from wmscore.inputs.tensors import Tensor, tensors_in
from wmscore.inputs.views import View
from wmscore.storage import File

LAYOUTS = "(T,H,W,3), (T,3,H,W) or (3,T,H,W)"

_CHANNELS = (1, 3, 4)


def channel_axes(shape: tuple[int, ...]) -> list[int]:
    """Which of a clip's four axes could be the channels."""
    # No frame is three pixels wide, but a clip may well have three or four frames.
    if shape[3] in _CHANNELS:
        return [3]
    if shape[1] == 1:
        return [1]
    coloured = [axis for axis in (0, 1) if shape[axis] == 3]
    return coloured or ([0] if shape[0] == 1 else [1] if shape[1] == 4 else [])


def _unbatched(tensor: Tensor) -> Tensor:
    """With four axes, if it is one clip."""
    shape, strides = tensor.shape, tensor.strides
    if len(shape) == 3 and min(shape[1:]) > max(_CHANNELS):
        return tensor._replace(shape=(*shape, 1), strides=(*strides, 1))
    return (
        tensor._replace(shape=shape[1:], strides=strides[1:])
        if shape[:1] == (1,) and len(shape) == 5
        else tensor
    )


def is_clip(tensor: Tensor) -> bool:
    shape = _unbatched(tensor).shape
    return tensor.is_numeric and len(shape) == 4 and min(shape[1:]) > 0 and bool(channel_axes(shape))


def _chosen(name: str, tensors: Mapping[str, Tensor], wanted: str | None) -> Tensor:
    shapes = ", ".join(f"{key} {tensor.shape}" for key, tensor in list(tensors.items())[:8]) or "no array"
    if wanted is not None and list(tensors) != [""]:
        if wanted not in tensors:
            raise BadInput(f"{name} has no array named {wanted}; it holds {shapes}")
        return tensors[wanted]
    clips = [tensor for tensor in tensors.values() if len(tensors) == 1 or is_clip(tensor)]
    clips = [tensor for tensor in clips if len(tensor.shape) > 3] or clips
    if len(clips) != 1:
        advice = "; choose with --array-name or --reference-array-name" * bool(clips)
        raise BadInput(f"{name} must hold one array of frames, and holds {shapes}{advice}")
    return clips[0]


def array_frames(
    file: File, stream: IO[bytes], view: View, value_range: tuple[float, float] | None
) -> Iterator[Frame]:
    with tensors_in(file, stream) as tensors:
        tensor = _chosen(file.name, tensors, view.array)
        if not is_clip(tensor):
            batch = "; save each clip of a batch by itself" * (len(tensor.shape) == 5)
            raise BadInput(f"{file.name} holds {tensor.dtype} {tensor.shape}; expected {LAYOUTS}{batch}")
        tensor = _unbatched(tensor)
        channels, *others = channel_axes(tensor.shape)
        if others:
            raise BadInput(
                f"in {file.name}, either of the first axes of {tensor.shape} could be the channels; "
                "put them last"
            )
        time = int(channels == 0)
        length, height, width = np.delete(tensor.shape, channels).tolist()
        check_size(file.name, width, height)
        span = view.span(file.name, None)
        for pixels in tensor.slices(time, range(length)[span.start : span.stop : span.step]):
            frame = pixels if channels == 3 else pixels.transpose(1, 2, 0)
            yield Frame(rgb_levels(file.name, frame, value_range), None, length)


def rgb_levels(name: str, pixels: np.ndarray, value_range: tuple[float, float] | None) -> np.ndarray:
    """One grey, RGB or RGBA frame of any dtype as RGB uint8."""
    if pixels.dtype != np.uint8:
        if value_range is None:
            raise BadInput(f"{name} holds {pixels.dtype}; state its range, such as --array-range 0,1")
        low, high = value_range
        share = np.subtract(pixels, low, dtype=np.float32)
        share /= high - low
        # Decoders overshoot a little. Far outside, or NaN, the stated range is wrong.
        if not (share.min() > -0.5 and share.max() < 1.5):
            raise BadInput(
                f"{name} has values from {pixels.min()} to {pixels.max()}, not {low:g} to {high:g}"
            )
        pixels = np.rint(np.multiply(share.clip(0, 1, share), 255, share), share).astype(np.uint8)
    grey = pixels.ndim == 2 or pixels.shape[2] == 1
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if grey else pixels[..., :3]
