"""Which frames are scored, and at what size."""

from dataclasses import dataclass, fields
from typing import Any

# The first release hashed these into records' keys even at their defaults. Never add to them.
_ALWAYS_IN_KEY = ("name", "window", "size", "context", "crop", "array_range")


@dataclass(frozen=True)
class Protocol:
    name: str = "native"
    # None stands for the reference's own length or size; without a reference, the generation's.
    window: int | None = None
    size: tuple[int, int] | None = None  # height, width
    # The leading frames that the model was given. Per-frame metrics skip them, unless told otherwise.
    context: int = 1
    # The part of each generated frame to keep: left, top, width and height as shares of the frame.
    crop: tuple[float, float, float, float] | None = None
    # What black and white are in arrays other than uint8.
    array_range: tuple[float, float] | None = None
    count_context: bool = False

    def definition(self) -> dict[str, Any]:
        """Without later fields at their defaults, so that adding one changes no key."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {f.name: value for f, value in values if f.name in _ALWAYS_IN_KEY or value != f.default}


PROTOCOLS = {"wm4vla": Protocol("wm4vla", window=49, size=(480, 640)), "native": Protocol()}
