"""Multinomial logistic regression by full-batch L-BFGS."""

import numpy as np
import torch
from torch import Tensor

from wmscore.metrics.arguments import Array
from wmscore.metrics.tensors import without_autocast

HISTORY = 20


def logistic_predictions(
    train_x: Array, train_indices: np.ndarray, test_x: np.ndarray, ridge: float, iterations: int
) -> np.ndarray:
    """The class index of each test row. The intercepts are not penalised."""
    x = torch.as_tensor(train_x)
    labels = torch.as_tensor(train_indices, device=x.device)[None]
    rows, classes = len(x), int(train_indices.max()) + 1
    minus_ones = x.new_full((1, rows), -1)
    weights, intercepts = x.new_zeros(classes, x.shape[1]), x.new_zeros(classes, 1)

    def loss_and_gradient() -> Tensor:
        # Written out because it costs less than autograd, and works where gradients are switched off.
        log_chances = torch.addmm(intercepts, weights, x.T).log_softmax(0)
        loss = ridge * weights.square().sum() - log_chances.gather(0, labels).mean()
        errors = log_chances.exp_().scatter_add_(0, labels, minus_ones)
        weights.grad = torch.addmm(weights, errors, x, beta=2 * ridge, alpha=1 / rows)
        intercepts.grad = errors.mean(1, keepdim=True)
        return loss

    optimiser = torch.optim.LBFGS(
        [weights, intercepts], max_iter=iterations, history_size=HISTORY, line_search_fn="strong_wolfe"
    )
    with without_autocast(x.device):
        optimiser.step(loss_and_gradient)
        logits = torch.addmm(intercepts.T, torch.as_tensor(test_x).to(x), weights.T)
    return logits.argmax(1).numpy(force=True)
