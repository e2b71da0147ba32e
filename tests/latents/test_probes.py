import numpy as np
import pytest
import torch
import torch_world.metrics as peer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsClassifier
from torch.testing import assert_close

from wmscore import metrics
from wmscore.metrics import attentive, neighbours


def regression(rows=300, width=12):
    x = torch.randn(rows + 100, width) * torch.logspace(-1, 1, width) + 3
    y = x[:, -2:] @ torch.randn(2, 3) + torch.randn(len(x), 3)
    return x[:rows], y[:rows], x[rows:], y[rows:]


def classification(rows=300, shape=(12,), classes=4):
    y = torch.randint(classes, (rows + 200,))
    x = torch.randn(len(y), *shape) + torch.randn(classes, *shape)[y] / 2
    return x[:rows], y[:rows], x[rows:], y[rows:]


def scaled(train_x, test_x):
    train, test = train_x.double().numpy(), test_x.double().numpy()
    return [(x - train.mean(0)) / train.std(0, ddof=1) for x in (train, test)]


@pytest.mark.parametrize(("rows", "width"), [(300, 12), (30, 200)])
@pytest.mark.parametrize("ridge", [1e-6, 1e-3, 1.0])
def test_ridge_agrees_with_scikit_learn(rows, width, ridge):
    train_x, train_y, test_x, test_y = regression(rows, width)
    train, test = scaled(train_x, test_x)
    expected = Ridge(alpha=ridge * rows).fit(train, train_y.double()).predict(test)
    probe = metrics.linear_probe(train_x, train_y, test_x, test_y, ridge=ridge)
    np.testing.assert_allclose(probe.predictions, expected, atol=1e-4)
    assert probe.score == pytest.approx(r2_score(test_y.double(), expected), abs=1e-5)


def test_ridge_agrees_with_torch_world_on_centred_targets():
    train_x, train_y, test_x, test_y = regression()
    split = train_x, train_y - train_y.mean(0), test_x, test_y - train_y.mean(0)
    assert_close(
        metrics.linear_probe(*split).predictions, peer.linear_probe(*split).predictions, atol=1e-4, rtol=0
    )
    assert metrics.r2_score(split[3] / 2, split[3]) == pytest.approx(peer.r2_score(split[3] / 2, split[3]))


def test_the_intercept_is_not_shrunk():
    x = torch.randn(200, 4)
    y = x[:, 0] + 1000
    assert metrics.linear_probe(x[:100], y[:100], x[100:], y[100:]).score > 0.9999


@pytest.mark.parametrize("constant", [0.0, 0.1, 12345.678])
def test_a_feature_constant_in_training_is_ignored(constant):
    train_x, train_y, test_x, test_y = regression()
    without = metrics.linear_probe(train_x[:, 1:], train_y, test_x[:, 1:], test_y)
    train_x[:, 0] = constant
    assert metrics.linear_probe(train_x, train_y, test_x, test_y).score == pytest.approx(without.score)


def test_a_constant_target_column_is_left_out_of_r2():
    assert metrics.r2_score([[1, 0.3], [2, 0.1], [2, 0.2]], [[1, 0.1], [2, 0.1], [3, 0.1]]) == 0.5


@pytest.mark.parametrize("ridge", [1e-3, 0.1])
def test_logistic_regression_agrees_with_scikit_learn_and_torch_world(ridge):
    split = train_x, train_y, test_x, test_y = classification()
    train, test = scaled(train_x, test_x)
    fitted = LogisticRegression(C=1 / (2 * ridge * len(train)), tol=1e-8).fit(train, train_y)
    probe = metrics.linear_probe(*split, ridge=ridge)
    np.testing.assert_array_equal(probe.predictions, fitted.predict(test))
    assert probe.score == fitted.score(test, test_y) < 1
    assert_close(probe.predictions, peer.linear_probe(*split, ridge=ridge).predictions)


@pytest.mark.parametrize("probe", [metrics.linear_probe, metrics.knn_accuracy])
def test_labels_may_be_a_column_of_any_integers(probe):
    train_x, train_y, test_x, test_y = classification()
    plain = probe(train_x, train_y, test_x, test_y)
    odd = probe(train_x, train_y[:, None] * 10**12 - 5, test_x, test_y[:, None] * 10**12 - 5)
    assert odd.score == plain.score
    assert_close(odd.predictions, plain.predictions * 10**12 - 5)


@pytest.mark.parametrize("probe", [metrics.linear_probe, metrics.knn_accuracy])
@pytest.mark.filterwarnings("error")
def test_probes_take_read_only_arrays_and_ignore_autocast(probe):
    split = classification()
    arrays = [part.numpy()[::-1] for part in split[:2]] + [part.numpy() for part in split[2:]]
    for array in arrays:
        array.flags.writeable = False
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        predictions = probe(*arrays).predictions
    assert isinstance(predictions, np.ndarray)
    np.testing.assert_array_equal(predictions, probe(*split).predictions)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("k", [1, 20, 1000])
@pytest.mark.parametrize("block", [7, 130, 4096])
def test_knn_agrees_with_torch_world_whatever_the_blocks(monkeypatch, center, k, block):
    monkeypatch.setattr(neighbours, "TRAIN_BLOCK", block)
    monkeypatch.setattr(neighbours, "TEST_BLOCK", 10 * block)
    split = classification()
    ours, theirs = (module.knn_accuracy(*split, k=k, center=center) for module in (metrics, peer))
    assert_close(ours.predictions, theirs.predictions)
    assert ours.score == pytest.approx(theirs.score)


@pytest.mark.parametrize("temperature", [0.07, 0.01, 0.002])
def test_knn_agrees_with_scikit_learn_at_low_temperatures(temperature):
    train_x, train_y, test_x, test_y = classification()
    train_x, test_x = train_x + 3, test_x + 3  # cosines near 1, whose exponentials overflow float32
    voter = KNeighborsClassifier(
        20, metric="cosine", weights=lambda distances: np.exp(-distances / temperature)
    )
    expected = voter.fit(train_x.double(), train_y).predict(test_x.double())
    probe = metrics.knn_accuracy(train_x, train_y, test_x, test_y, temperature=temperature)
    np.testing.assert_array_equal(probe.predictions, expected)


def test_a_tied_vote_goes_to_the_lowest_class():
    for labels in ([3, 8], [8, 3]):
        assert metrics.knn_accuracy([[1.0, 0], [0, 1]], labels, [[1.0, 1]], [3]).score == 1


def test_knn_never_compares_more_than_a_block_of_training_rows():
    split = classification(rows=3 * neighbours.TRAIN_BLOCK)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as run:
        metrics.knn_accuracy(*split)
    widths = [event.input_shapes[1][1] for event in run.events() if event.name == "aten::mm"]
    assert widths == [neighbours.TRAIN_BLOCK] * 3


def folded(stock):
    """Our probe with the weights of torch-world's, which uses `nn.MultiheadAttention`."""
    ours, weights = metrics.AttentiveProbe(16, 3, 4), stock.state_dict()
    renamed = {"norm_x": "token_norm", "norm_q": "query_norm", "attn.out_proj": "merge", "norm_mlp": "mlp.0"}
    renamed |= {"mlp.0": "mlp.1", "mlp.2": "mlp.3", "norm_out": "head.0", "head": "head.1"}
    state = {f"{new}.{p}": weights[f"{old}.{p}"] for old, new in renamed.items() for p in ("weight", "bias")}
    state["to_query"], state["to_key"], state["to_value"] = weights["attn.in_proj_weight"].view(3, 4, 4, 16)
    state["query_bias"], _, state["value_bias"] = weights["attn.in_proj_bias"].view(3, 16)
    ours.load_state_dict(state | {"query": weights["query"].flatten()})
    return ours


def test_folded_attention_is_ordinary_attention():
    stock, tokens = peer.AttentiveProbe(16, 3, 4), torch.randn(5, 7, 16) * 3 + 1
    for parameter in stock.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    assert_close(folded(stock)(tokens), stock(tokens))


def test_training_from_the_same_weights_ends_where_torch_worlds_does(monkeypatch):
    stock = peer.AttentiveProbe(16, 3, 4)
    ours = folded(stock)
    monkeypatch.setattr("torch_world.metrics.probes.AttentiveProbe", lambda *sizes: stock)
    monkeypatch.setattr(attentive, "AttentiveProbe", lambda *sizes: ours)
    split = classification(64, (5, 16), classes=3)  # one batch, so that order is immaterial
    before = stock(split[2])
    probes = [module.attentive_probe(*split, epochs=40, lr=0.01) for module in (metrics, peer)]
    assert (stock(split[2]) - before).abs().max() > 1
    assert_close(ours(split[2]), stock(split[2]), atol=1e-3, rtol=0)
    assert_close(probes[0].predictions, probes[1].predictions)


def test_the_generator_alone_fixes_the_attentive_probe():
    split = classification(64, (5, 16))

    def predictions(seed):
        torch.rand(1)
        state = torch.get_rng_state()
        probe = metrics.attentive_probe(*split, 2, 16, generator=torch.Generator().manual_seed(seed))
        assert torch.equal(state, torch.get_rng_state())
        return probe.predictions

    assert torch.equal(predictions(1), predictions(1))
    assert not torch.equal(predictions(1), predictions(2))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_attentive_probe_learns_in_ten_steps_with_gradients_off(mode):
    with mode():
        y = torch.arange(128) % 2
        x = torch.randn(128, 3, 16) + 3 * torch.randn(2, 1, 16)[y]
        assert metrics.attentive_probe(x[:64], y[:64], x[64:], y[64:], epochs=10, lr=0.01).score == 1
