"""Seeds in paths. Several generations of one sample are draws from one checkpoint, and not checkpoints."""

import re

_SEED = r"seed[-_=]?(?P<seed>\d+)"
# As a whole folder or name, or as a word of one.
_IN_PATH = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (rf"(^|[/_.-]){_SEED}(?=$|[/_.-])", rf"(?<=\d){_SEED}(?=$|[/_.-])")
]
# Before a step, as in seed_0/step_1000, it is that of a training run.
_IN_CHECKPOINT = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (rf"(^|/){_SEED}$", rf"(?:(?<=\d)|(?<=\dk)|(?<=ema))[/_-]{_SEED}(?=\D*$)")
]


def _without(text: str, patterns: list[re.Pattern[str]]) -> tuple[str, int | None]:
    for pattern in patterns if "seed" in text.lower() else ():
        for match in reversed(list(pattern.finditer(text))):
            before, after = text[: match.start()], text[match.end() :]
            # A seed that begins a name leaves the slash before it, and takes the separator after it.
            if after and (not before or match[0][0] == "/"):
                return before + "/" * bool(before) + after[1:], int(match["seed"])
            return before + after, int(match["seed"])
    return text, None


def path_and_seed(path: str) -> tuple[str, int | None]:
    """`step_1/clip_seed3` and `step_1/clip/seed_3` are seed 3 of `step_1/clip`."""
    return _without(path, _IN_PATH)


def checkpoint_and_seed(folder: str) -> tuple[str, int | None]:
    """`step_1/seed_3` and `step_1_seed3` are seed 3 of `step_1`."""
    return _without(folder, _IN_CHECKPOINT)
