"""Each score, baseline and aspect in whole sentences."""

from collections.abc import Iterator

from wmscore.results.scores import Score
from wmscore.schema import FROZEN, REFERENCE

BASELINES = {
    FROZEN: f"{FROZEN} repeats the last frame that the model was given. A checkpoint that does not beat it "
    "predicts no better than assuming that nothing moves.",
    REFERENCE: f"{REFERENCE} is the real clips, scored as if they were generated. It shows what a faultless "
    "model would get on the scores that need no real clip.",
}
ASPECTS = {
    "intact": "Stays intact",
    "following": "Follows",
    "memory": "Remembers",
    "appearance": "Appearance",
    "realism": "Realism",
    "steadiness": "Steadiness",
}
_UNITS = {"%": "percent", "°": "degrees", "px": "pixels", "rad": "radians"}
_WITHOUT_ARTICLE = ("the", "a", "an", "how", "whether", "what", "its", "that", "one")
_NAMES = ("Chamfer", "Fréchet", "Inception", "Laplacian", "Euclidean")


def _phrase(description: str, article: bool = True) -> str:
    """A description as the object of a sentence."""
    first, space, rest = description.strip().rstrip(".").partition(" ")
    if first[1:] == first[1:].lower() and first.isalpha() and first not in _NAMES:
        first = first.lower()
    is_bare = article and first not in _WITHOUT_ARTICLE and not first.endswith("'s")
    return f"{'the ' * is_bare}{first}{space}{rest}"


def _what(score: Score) -> str:
    subject = score.description.partition(": ")[2] or score.description
    if not score.description.strip():
        return f"{score.name} has no description."
    if score.kind == "share":
        return (
            f"{score.name} is, for one clip, {_phrase(subject)}; "
            "and for a checkpoint, the share of its clips that have one."
        )
    if score.kind in ("frechet", "kernel"):
        distance = "Fréchet" if score.kind == "frechet" else "kernel"
        return (
            f"{score.name} measures the {distance} distance between the generated and the real "
            f"{_phrase(subject, article=False)}, which has no unit and is near 0 for sets that are alike."
        )
    if score.kind == "rank":
        return f"{score.name} measures, in dimensions, the effective rank of {_phrase(subject)}."
    unit = f", in {_UNITS.get(score.unit, score.unit)}," if score.unit else ""
    return f"{score.name} measures{unit} {_phrase(score.description)}."


def _what_is_good(score: Score) -> Iterator[str]:
    if not score.better:
        yield "Neither higher nor lower is better in itself."
        return
    caveat = ", but a clip that stands still wins it" * score.rewards_stillness
    yield f"{score.better.capitalize()} is better{caveat}."
    if score.chance is not None:
        yield f"At {score.chance:g} or worse, it tells nothing."
    if score.margin and score.aspect in ("intact", "following", "memory"):
        is_share = score.kind in ("rate", "share")
        margin = f"{100 * score.margin:g} percentage points" if is_share else f"{score.margin:g}"
        yield f"A gap of under {margin} drops no checkpoint."


def explanation(score: Score) -> str:
    return " ".join([_what(score), *_what_is_good(score)])
