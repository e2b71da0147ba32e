"""How a generation was saved. Checkpoints that differ in it are not compared fairly."""

from wmscore import Pair
from wmscore.declarations import LENGTH_NOTE
from wmscore.inputs.codecs import is_of_unstated_quality

CONDITIONS: dict[str, str] = {
    "codec": "codecs or quality",
    "saved_size": "sizes",
    "bits_per_pixel": "bit rates",
}


def notes(pair: Pair) -> dict[str, str]:
    clip, header = pair.generation, pair.generation.header
    found = {"codec": header.codec, "saved_size": f"{header.width}×{header.height}"}
    if is_of_unstated_quality(header.codec):
        from wmscore.inputs.decoding import bits_per_pixel

        found["bits_per_pixel"] = f"{bits_per_pixel(clip.source):.3g}"
    return found if pair.reference else found | {LENGTH_NOTE: str(clip.length)}
