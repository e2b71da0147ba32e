"""Animated WebP and APNG, and the pictures that are neither PNG nor JPEG, through Pillow."""

import warnings
from collections.abc import Iterator
from typing import IO

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from wmscore.errors import BadInput, one_line
from wmscore.inputs.animations import repeats_of
from wmscore.inputs.codecs import LOSSLESS
from wmscore.inputs.frames import Frame, check_size
from wmscore.inputs.views import View

# Other formats, EPS for example, would start a program.
_FORMATS = {"PNG", "JPEG", "WEBP", "BMP", "TIFF", "PPM", "TGA", "AVIF", "JPEG2000"}
_ALWAYS_EXACT = {"PNG", "BMP", "PPM", "TGA"}


def picture_frames(name: str, content: IO[bytes], view: View) -> Iterator[Frame]:
    Image.init()
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(content, formats=sorted(_FORMATS & Image.OPEN.keys()))
        check_size(name, *image.size)
        stored = getattr(image, "n_frames", 1)
        # An APNG may begin with a picture for the viewers that cannot animate.
        skipped = int(bool(stored > 1 and image.info.get("default_image")))
        durations = [_duration(image, number) for number in range(skipped, stored)] if stored > 1 else [0.0]
        repeats, fps = repeats_of(durations)
        codec, span = _codec(image, content), view.span(name, fps)
        numbers = np.repeat(np.arange(skipped, stored), repeats)
        for number in numbers[span.start : span.stop : span.step].tolist():
            yield Frame(_rgb(name, ImageSequence.Iterator(image)[number]), fps, len(numbers), codec)
    except BadInput:
        raise
    except (OSError, ValueError, EOFError, IndexError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadInput(f"{name} is truncated or damaged ({one_line(error)})") from error


def _duration(image: Image.Image, number: int) -> float:
    image.seek(number)
    image.load()
    return float(image.info.get("duration") or 0)


def _codec(image: Image.Image, content: IO[bytes]) -> str:
    position = content.tell()
    content.seek(0)
    head = content.read(4096)
    content.seek(position)
    is_exact = {
        "WEBP": b"VP8L" in head and b"VP8 " not in head,
        "TIFF": "jpeg" not in str(image.info.get("compression")),
    }.get(image.format or "", image.format in _ALWAYS_EXACT)
    return LOSSLESS if is_exact else str(image.format).lower()


def _rgb(name: str, image: Image.Image) -> np.ndarray:
    image = ImageOps.exif_transpose(image) or image
    if image.mode == "F":
        raise BadInput(f"{name} holds floats of an unknown range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        image = Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
    return np.asarray(image.convert("RGBA" if image.mode == "P" else "RGB"))[..., :3]
