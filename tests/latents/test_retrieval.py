from itertools import permutations

import numpy as np
import pytest
import torch
import torch_world.metrics as peer

from wmscore import metrics
from wmscore.metrics import retrieval


def test_agreement_with_torch_world_in_both_directions(monkeypatch):
    monkeypatch.setattr(retrieval, "BLOCK_SCORES", 1)
    similarity, labels = torch.randn(70, 70) + 2 * torch.eye(70), torch.randint(70, (70,))
    for scores in (similarity, similarity.T, similarity[:30, :50]):
        assert metrics.recall_at_k(scores) == pytest.approx(peer.recall_at_k(scores))
    assert metrics.recall_at_k(similarity, 9, labels) == pytest.approx(
        peer.recall_at_k(similarity, 9, labels)
    )
    assert metrics.topk_accuracy(similarity, labels, 9) == pytest.approx(
        peer.topk_accuracy(similarity, labels, 9)
    )


def test_constant_scores_give_chance():
    assert metrics.recall_at_k(torch.zeros(20, 20)) == pytest.approx({"R@1": 0.05, "R@5": 0.25, "R@10": 0.5})
    assert metrics.topk_accuracy(torch.ones(8, 4), torch.zeros(8, dtype=torch.long)) == 0.25


@pytest.mark.parametrize("k", [1, 2, 4])
@pytest.mark.parametrize("order", ["C", "F"])
def test_ties_count_as_the_mean_over_every_way_to_break_them(k, order):
    random = np.random.default_rng(k)
    scores, labels = random.choice([-np.inf, 0, 1], (30, 5)), random.integers(5, size=30)
    hits = [
        label in sorted(columns, key=lambda column: -row[column])[:k]
        for row, label in zip(scores, labels, strict=True)
        for columns in permutations(range(5))
    ]
    assert metrics.topk_accuracy(np.asarray(scores, order=order), labels, k) == pytest.approx(np.mean(hits))
