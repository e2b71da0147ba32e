"""Visual question answering by retrieval among candidate answers."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from wmscore.errors import Refused
from wmscore.evaluation.tables import aligned
from wmscore.metrics.arguments import as_labels, check_count
from wmscore.metrics.rates import Rate, success_rate

OVERALL = "all"
MAJORITY = "majority answer"
FIELDS = ("image", "question", "answer", "kind")


@dataclass(frozen=True, repr=False)
class VQAResults:
    """Each question's predicted answer, true answer and kind.

    >>> VQAResults(["red", "red", "2"], truths=["red", "blue", "2"], kinds=["colour", "colour", "count"])
    kind    accuracy  majority  questions
    colour     0.500     0.500          2
    count      1.000     1.000          1
    all        0.667     0.667          3
    """

    predictions: list[str]
    truths: list[str]
    kinds: list[str]

    def intervals(self, confidence: float = 0.95) -> dict[str, Rate]:
        """Accuracy with its Wilson interval, for each kind and for "all"."""
        hits = defaultdict(list)
        for kind, prediction, truth in zip(self.kinds, self.predictions, self.truths, strict=True):
            hits[kind].append(prediction == truth)
        hits[OVERALL] = list(chain.from_iterable(hits.values()))
        return {kind: success_rate(flags, confidence) for kind, flags in hits.items()}

    def accuracy(self) -> dict[str, float]:
        return {kind: rate.value for kind, rate in self.intervals().items()}

    def majority(self) -> dict[str, float]:
        """For each kind, the accuracy of always giving its commonest answer."""
        rates = self._of_majority().accuracy()
        return {kind: rate for kind, rate in rates.items() if kind != OVERALL}

    def scores(self, name: str = "model") -> dict[str, dict[str, Rate]]:
        """Each kind's accuracy beside the majority answer's, for `plots.bars`."""
        own, majority = self.intervals(), self._of_majority().intervals()
        return {kind: {name: own[kind], MAJORITY: majority[kind]} for kind in own if kind != OVERALL}

    def _of_majority(self) -> "VQAResults":
        rarest_first = reversed(Counter(zip(self.kinds, self.truths, strict=True)).most_common())
        commonest = {kind: answer for (kind, answer), _ in rarest_first}
        return VQAResults([commonest[kind] for kind in self.kinds], self.truths, self.kinds)

    def __repr__(self) -> str:
        majority = self._of_majority().accuracy()
        rows = [
            [str(kind), f"{rate.value:.3f}", f"{majority[kind]:.3f}", str(rate.n)]
            for kind, rate in self.intervals().items()
        ]
        return aligned([["kind", "accuracy", "majority", "questions"], *rows])


def vqa(
    model: Any,
    dataset: Any,
    tokenizer: Callable[[list[str]], Sequence[Any]],
    candidates: Sequence[str] | None = None,
    batch_size: int = 1024,
    shuffle_images: bool = False,
    generator: Any = None,
) -> VQAResults:
    """Answers each item of `dataset`, a dict of `image`, `question`, `answer` and `kind`.

    `model.embed_text(*tokenizer(candidates))` gives a bank of answers, and
    `model.retrieve(images, bank, *tokenizer(questions))` an index into it for each question. The candidates
    are by default `dataset.answers`, or else the items' answers. `shuffle_images` is the control: each
    question gets another item's image, drawn with the torch `generator`.
    """
    import torch

    check_count("batch_size", batch_size)
    count = len(dataset)
    if count < 1 + shuffle_images:
        raise Refused(
            "dataset has one item, so its images cannot be shuffled" if count else "dataset is empty"
        )
    if candidates is None:
        candidates = getattr(dataset, "answers", None)
    if candidates is None:
        candidates = list(dict.fromkeys(_field((dataset[i] for i in range(count)), "answer")))
    if isinstance(candidates, str) or not len(candidates):
        raise Refused(f"candidates must be a list of answers, not {candidates!r}")
    candidates = list(candidates)
    donors = np.arange(count)
    if shuffle_images:
        # One long cycle, so that no question keeps its own image.
        order = torch.randperm(count, generator=generator).numpy()
        donors[order] = np.roll(order, 1)
    results = VQAResults([], [], [])
    with torch.no_grad():
        bank = model.embed_text(*tokenizer(candidates))
        if not math.isfinite(bank.sum(dtype=torch.float32)):
            raise Refused("model.embed_text gave NaN or infinity")
        for start in range(0, count, batch_size):
            items = [dataset[i] for i in range(start, min(start + batch_size, count))]
            others = donors[start : start + batch_size].tolist()
            shown = [dataset[i] for i in others] if shuffle_images else items
            images = torch.utils.data.default_collate(_field(shown, "image")).to(bank.device)
            images = images.float() if images.is_floating_point() else images
            if not math.isfinite(images.sum()):
                raise Refused("dataset has an image that holds NaN or infinity")
            chosen = model.retrieve(images, bank, *tokenizer(_field(items, "question")))
            indices = as_labels("the result of model.retrieve", chosen, len(items), "the batch")
            if indices.min() < 0 or indices.max() >= len(candidates):
                raise Refused(f"model.retrieve must give indices into the {len(candidates)} candidates")
            results.predictions.extend([candidates[i] for i in indices.tolist()])
            results.truths.extend(_field(items, "answer"))
            results.kinds.extend(_field(items, "kind"))
    if set(results.truths).isdisjoint(candidates):
        raise Refused(f"candidates holds none of the dataset's answers, such as {results.truths[0]!r}")
    if OVERALL in results.kinds:
        raise Refused(f"dataset has the kind {OVERALL!r}, which is the name of the total")
    return results


def _field(items: Iterable[Mapping[str, Any]], name: str) -> list[Any]:
    try:
        return [item[name] for item in items]
    except (KeyError, TypeError) as error:
        raise Refused(
            f"dataset has an item without {name!r}; items are dicts of {', '.join(FIELDS)}"
        ) from error
