"""Whether two runs scored against the same references."""

from collections.abc import Mapping, Sequence

# By sample and field: its size, the part that is used, where its version means something, and that version.
References = Mapping[str, Mapping[str, Sequence[object]]]

IN_MEMORY = "memory"


def _differ(a: Sequence[object], b: Sequence[object]) -> bool:
    """A copy in another store has another version, so only its size tells. Tensors have no file at all."""
    (*a_shape, a_place, a_version), (*b_shape, b_place, b_version) = a, b
    if a_place == b_place:
        return a_version != b_version
    return IN_MEMORY not in (a_place, b_place) and a_shape != b_shape


def changed(a: References, b: References) -> list[tuple[str, str]]:
    """Each sample and field that both have, and not alike."""
    return [
        (id, field)
        for id in sorted(a.keys() & b.keys())
        for field in sorted(a[id].keys() & b[id].keys())
        if _differ(a[id][field], b[id][field])
    ]
