"""Users' metrics: objects, `module:name` references, and the entry point group `wmscore.metrics`."""

import pkgutil
from importlib.metadata import entry_points

from wmscore.errors import Refused, one_line
from wmscore.scorers.base import Metric


def installed() -> dict[str, set[str]]:
    """The references that installed packages give each name. None of them is imported yet."""
    found: dict[str, set[str]] = {}
    for entry in sorted(entry_points(group="wmscore.metrics"), key=lambda entry: entry.name):
        found.setdefault(entry.name.lower(), set()).add(f"{entry.module}:{entry.attr or ''}")
    return found


def load(wanted: object) -> Metric:
    found = wanted
    if isinstance(wanted, str):
        reference, *others = [wanted] if ":" in wanted else sorted(installed()[wanted])
        if others:
            raise Refused(f"two packages offer the metric {wanted}; name {reference} or {others[0]}")
        try:
            found = pkgutil.resolve_name(reference)
        except (Exception, SystemExit) as error:  # importing runs the user's code
            cause = f"{type(error).__name__}: {one_line(error)}"
            raise Refused(f"cannot load the metric {wanted} ({cause})") from error
    metric = getattr(found, "metric", found)
    if not isinstance(metric, Metric):
        name = wanted if isinstance(wanted, str) else getattr(wanted, "__name__", repr(wanted))
        raise Refused(f'{name} is not a metric; put @wmscore.metric(better="lower") above the function')
    if not metric.score_names:
        raise Refused(f"the metric {metric.name} declares no columns and no feature sets")
    return metric
