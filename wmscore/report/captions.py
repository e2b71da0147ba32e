"""What a table's figures were measured on, for the report and for papers."""

from collections.abc import Mapping
from typing import Any

from wmscore.results.model import Tables
from wmscore.results.wording import counted


def _protocol(protocol: Mapping[str, Any]) -> str:
    name = f"{protocol['name']} protocol"
    if "context" not in protocol:
        return name
    window = f"the first {counted(protocol['window'], 'frame')}" if protocol["window"] else "whole clips"
    size = "at {}×{} (height × width)".format(*protocol["size"]) if protocol["size"] else "at their own size"
    context = counted(protocol["context"], "frame") + " of context"
    context += ", which the per-frame scores count" * bool(protocol.get("count_context"))
    return f"{name}: {window} {size}, with {context}"


def basis(results: Tables) -> str:
    run, verdict = results.run, results.run["verdict"]
    subset = f", a subset of {verdict['samples'] + len(verdict['dropped'])}" if verdict["dropped"] else ""
    real_set = (
        f", against a real set of {counted(run['real_set']['clips'], 'clip')}" if "real_set" in run else ""
    )
    samples = counted(verdict["samples"], "sample")
    text = f"N = {samples}{subset}{real_set}, under the {_protocol(run['protocol'])}."
    if preset := run["settings"].get("preset"):
        text += f" Preset: {preset}."
    if "race" in run:
        race = run["race"]
        text += f" The {counted(len(race['finalists']), 'finalist')} of a race of {len(race['checkpoints'])}."
    return text
