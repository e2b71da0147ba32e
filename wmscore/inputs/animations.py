"""Writers of GIF, WebP and APNG store a run of equal frames as one long frame."""

from collections.abc import Sequence

# GIF counts in hundredths of a second, so a steady rate wavers by this many milliseconds.
_TICK = 10
_COMMON_RATES = (30, 24, 15, 16, 12, 8, 6, 3, *range(1, 61))


def repeats_of(durations: Sequence[float], fps: float | None = None) -> tuple[list[int], float | None]:
    """How many frames each stored one stands for, by its milliseconds; and their rate, by default `fps`."""
    # Some writers cut the last frame short.
    shortest = min(filter(None, durations[:-1] if len(durations) > 3 else durations), default=0)
    if not shortest or max(durations) <= shortest + (_TICK if shortest % _TICK == 0 else 1):
        return [1] * len(durations), fps or (1000 * len(durations) / sum(durations) if shortest else None)

    def counts(period: float) -> list[int]:
        return [max(round((duration + (period - shortest)) / period), 1) for duration in durations]

    def explains(period: float) -> bool:
        lost = (count * period - duration for count, duration in zip(counts(period), durations, strict=True))
        return all(-1 < milliseconds < _TICK for milliseconds in list(lost)[: max(len(durations) - 1, 3)])

    # Durations are cut to whole ticks: at 15 frames a second, one frame lasts 60 ms and six last 400.
    periods = [shortest, *(whole(1000 / rate) for rate in _COMMON_RATES for whole in (float, int))]
    period = next((p for p in periods if shortest <= p < shortest + _TICK and explains(p)), shortest)
    return counts(period), 1000 / period
