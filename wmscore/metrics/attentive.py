"""The attentive probe: a classifier that learns which tokens to read."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wmscore.errors import Refused
from wmscore.metrics.arguments import Array, check_count, check_finite, check_positive
from wmscore.metrics.probes import Classes, Probe, check_same_width
from wmscore.metrics.tensors import as_tensor, without_autocast

WARM_UP_SHARE = 0.1


class AttentiveProbe(nn.Module):
    """Tokens (B, T, D) to logits: one learned query, pre-norm cross-attention and MLP, and a linear head.

    With a single query no token need be projected. The key projection moves onto the query, and the value
    projection to after the pooling, which gives the same function for about heads / D of the arithmetic.
    """

    def __init__(self, dim: int, num_classes: int, num_heads: int = 8) -> None:
        super().__init__()
        check_count("num_heads", num_heads)
        if dim % num_heads:
            raise Refused(f"num_heads is {num_heads}, which does not divide the tokens' {dim} features")
        self.query = nn.Parameter(nn.init.trunc_normal_(torch.empty(dim), std=0.02))
        self.token_norm, self.query_norm = nn.LayerNorm(dim), nn.LayerNorm(dim)
        projections = nn.init.xavier_uniform_(torch.empty(3 * dim, dim)).view(3, num_heads, -1, dim)
        self.to_query, self.to_key, self.to_value = (nn.Parameter(weight.clone()) for weight in projections)
        # A key bias would shift all of a head's scores alike, so there is none.
        self.query_bias, self.value_bias = (nn.Parameter(torch.zeros(dim)) for _ in range(2))
        self.merge = nn.Linear(dim, dim)
        nn.init.zeros_(self.merge.bias)
        self.mlp = nn.Sequential(
            nn.LayerNorm(dim), nn.Linear(dim, 4 * dim), nn.GELU(), nn.Linear(4 * dim, dim)
        )
        self.head = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, num_classes))

    def forward(self, tokens: Tensor) -> Tensor:
        heads, head_dim, dim = self.to_key.shape
        # The norm's gain and bias are applied later, so that no gradient passes through the tokens.
        tokens = F.layer_norm(tokens, (dim,))
        gain, bias = self.token_norm.weight, self.token_norm.bias
        query = torch.addmv(self.query_bias, self.to_query.view(dim, dim), self.query_norm(self.query))
        seekers = torch.bmm(query.view(heads, 1, head_dim), self.to_key).view(heads, dim) * gain
        scores = (seekers / math.sqrt(head_dim)) @ tokens.reshape(-1, dim).T
        attention = scores.view(heads, len(tokens), -1).softmax(2)
        pooled = torch.bmm(attention.transpose(0, 1), tokens).transpose(0, 1)
        values = torch.bmm(pooled, (self.to_value * gain).mT).transpose(0, 1).reshape(-1, dim)
        offset = self.merge(torch.addmv(self.value_bias, self.to_value.view(dim, dim), bias))
        state = F.linear(values, self.merge.weight, self.query + offset)
        return self.head(state + self.mlp(state))


def attentive_probe(
    train_x: Array,
    train_y: Array,
    test_x: Array,
    test_y: Array,
    epochs: int = 20,
    batch_size: int = 256,
    lr: float = 1e-3,
    weight_decay: float = 0.01,
    num_heads: int = 8,
    generator: torch.Generator | None = None,
) -> Probe:
    """Trains an `AttentiveProbe` on tokens (N, T, D) and classes (N,), and gives its test accuracy.

    It uses AdamW over one cycle. `generator`, or else torch's global seed, fixes the first weights and the
    batches. It is the probe of V-JEPA (Bardes et al., 2024).

    >>> seeded = torch.Generator().manual_seed(0)
    >>> x, y = torch.randn(300, 4, 16, generator=seeded), torch.arange(300) % 2
    >>> x[y == 1, 2, :8] += 10  # one token holds the class
    >>> attentive_probe(x[:200], y[:200], x[200:], y[200:], lr=0.01, generator=seeded).score > 0.9
    True
    """
    train, test = as_tensor("train_x", train_x, "N, T, D"), as_tensor("test_x", test_x, "N, T, D")
    check_same_width(train, test)
    check_count("epochs", epochs)
    check_count("batch_size", batch_size)
    check_positive("lr", lr)
    check_positive("weight_decay", weight_decay, or_zero=True)
    classes = Classes(train_y, len(train), test_y, len(test))
    for tokens in (*train.split(batch_size), *test.split(batch_size)):
        check_finite(tokens.sum(dtype=torch.float32).item(), train_x=train, test_x=test)
    device = train.device
    seed = int(torch.randint(2**62, (), generator=generator, device=generator.device if generator else "cpu"))
    with torch.inference_mode(False), torch.enable_grad(), without_autocast(device):
        # Layers draw their first weights from the global generator, whose state is put back.
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            torch.default_generator.manual_seed(seed)
            probe = AttentiveProbe(train.shape[2], len(classes.labels), num_heads).to(device, torch.float32)
            orders = [torch.randperm(len(train)).to(device) for _ in range(epochs)]
        batches = [rows for order in orders for rows in order.split(batch_size)]
        _fit(probe, train, torch.as_tensor(classes.train_indices, device=device), batches, lr, weight_decay)
        with torch.no_grad():
            logits = torch.cat([probe(tokens.to(device, torch.float32)) for tokens in test.split(batch_size)])
    if not logits.isfinite().all():
        raise Refused(f"training diverged with lr={lr}; lower it")
    return classes.scored(logits.argmax(1).numpy(force=True), test_x)


def _fit(
    probe: AttentiveProbe,
    tokens: Tensor,
    labels: Tensor,
    batches: list[Tensor],
    lr: float,
    weight_decay: float,
) -> None:
    optimiser = torch.optim.AdamW(probe.parameters(), weight_decay=weight_decay, fused=True)
    for step, rows in enumerate(batches):
        share_of_lr, momentum = one_cycle(step, len(batches))
        optimiser.param_groups[0].update(lr=lr * share_of_lr, betas=(momentum, 0.999))
        optimiser.zero_grad()
        F.cross_entropy(probe(tokens.index_select(0, rows).float()), labels[rows]).backward()
        optimiser.step()


def one_cycle(step: int, steps: int) -> tuple[float, float]:
    """The share of the peak learning rate, and Adam's β₁. It is torch's `OneCycleLR`, which divides by zero
    when the warm-up is exactly one step long."""
    peak = max(WARM_UP_SHARE * steps - 1, 0)
    if step < peak:
        height, floor = (1 - math.cos(math.pi * step / peak)) / 2, 1 / 25
    else:
        height, floor = (1 + math.cos(math.pi * (step - peak) / max(steps - 1 - peak, 1))) / 2, 1 / 25e4
    return floor + (1 - floor) * height, 0.95 - 0.1 * height
