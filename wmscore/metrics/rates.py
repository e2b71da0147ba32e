"""A share of successes with its Wilson interval."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from wmscore.errors import Refused
from wmscore.metrics.arguments import Array, as_flags, check_positive


@dataclass(frozen=True)
class Rate:
    """The share `value` of `n` trials, and its confidence interval from `low` to `high`."""

    value: float
    low: float
    high: float
    n: int

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{self.value:.0%} [{self.low:.0%}, {self.high:.0%}]"


def success_rate(success: Array, confidence: float = 0.95) -> Rate:
    """The share of successes among episodes (N,), with its Wilson score interval.

    >>> print(success_rate([True, False] * 8))
    50% [28%, 72%]
    """
    flags = as_flags("success", success, "N,")
    check_positive("confidence", confidence)
    if confidence >= 1:
        raise Refused(f"confidence must lie between 0 and 1, such as 0.95, not {confidence}")
    share = int(np.count_nonzero(flags)) / len(flags)
    return Rate(share, *wilson_interval(share, len(flags), confidence), len(flags))


def wilson_interval(share: float, n: int, confidence: float) -> tuple[float, float]:
    z = -NormalDist().inv_cdf((1 - confidence) / 2)
    middle = (n * share + z * z / 2) / (n + z * z)
    reach = z * math.sqrt(n * share * (1 - share) + z * z / 4) / (n + z * z)
    return middle - reach if share > 0 else 0.0, middle + reach if share < 1 else 1.0
