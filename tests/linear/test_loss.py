import numpy as np
import pytest
from numpy.testing import assert_allclose

from skseq._jit import as_input
from skseq.corpus import Candidates, Corpus, Labels, Vectors
from skseq.learn import Workers, _workers
from skseq.linear import ChainLoss, Edges, Examples, Layout, Task
from skseq.linear._dense import DenseBlock
from tests import naive


def make_loss(n_labels, all_pairs, dtype, with_numbers):
    X, y = naive.tagged([4, 0, 1, 9, 25, 3] * 3, range(n_labels))
    random = np.random.default_rng(1)
    for t, token in enumerate(token for sequence in X for token in sequence):
        token["bias"] = True
        if not with_numbers:
            del token["noise"]
        elif t % 3:
            token |= {"v": random.normal(size=3) * [1, 50, 0.1], "year": 2000 + t, "zero": 0}
    corpus, labels = Corpus.from_dicts(X), Labels.encode(y)
    weights = random.random(len(X)) + 0.5
    allowed = random.random((len(labels.classes) + 1,) * 2) < 0.5
    before, after = labels.neighbours()
    allowed[before, labels.codes] = allowed[labels.codes, after] = True
    edges = Edges(allowed, allowed & (random.random(allowed.shape) < 0.8))
    examples = Examples(corpus, Candidates.of(labels), weights)
    layout = Layout(corpus, examples.y, edges, all_pairs, min_count=1)
    task = Task(examples, layout, edges, np.zeros(edges.n_labels), Workers())
    loss = ChainLoss(task, 0, 0, dtype, 1e-2)
    x = random.normal(size=layout.size + edges.weighted.sum())

    def by_name(x):
        """The same loss from the weights' names, with none of the blocks' machinery."""
        model, chain = layout.weights(x * task.units()), edges.chain(x[layout.size :])
        rows = dict(zip(model.feature_names(), model.to_matrix().toarray(), strict=True))
        total = 0
        for sequence, codes, weight in zip(
            X, np.split(labels.codes, labels.offsets[1:-1]), weights, strict=True
        ):
            if sequence:
                scores = [
                    sum(v * rows[k] for k, v in naive.features(t).items() if v) for t in sequence
                ]
                tables = np.array(scores), chain.transitions, chain.start, chain.stop
                total += weight * (naive.log_partition(*tables) - naive.path_score(*tables, codes))
        return total

    return loss, x, by_name


@pytest.mark.parametrize("block_tokens", [30, 10_000])
@pytest.mark.parametrize("with_numbers", [False, True])
@pytest.mark.parametrize("all_pairs", [False, True])
@pytest.mark.parametrize("n_labels", [2, 9, 20, 40, 70])
def test_loss_and_gradient(n_labels, all_pairs, with_numbers, block_tokens, monkeypatch):
    monkeypatch.setattr(_workers, "BLOCK_TOKENS", block_tokens)
    loss, x, by_name = make_loss(n_labels, all_pairs, np.float64, with_numbers)
    gradient = np.zeros(len(x))
    value, scaling = loss.evaluate(x, gradient, with_scaling=True)
    assert_allclose(value, by_name(x), rtol=1e-10)
    assert (scaling > 0).all()

    for direction in np.random.default_rng(2).normal(size=(4, len(x))):
        up, down = (
            loss.evaluate(x + h * direction, np.zeros(len(x)), False) for h in (1e-6, -1e-6)
        )
        assert_allclose(gradient @ direction, (up.loss - down.loss) / 2e-6, rtol=1e-5, atol=1e-5)

    quick, single = make_loss(n_labels, all_pairs, np.float32, with_numbers)[0], np.zeros(len(x))
    assert_allclose(quick.evaluate(x, single, False).loss, value, rtol=1e-5)
    assert_allclose(single, gradient, atol=1e-4)


@pytest.mark.parametrize("length", [1, 7, 8, 16, 17, 33, 100])
@pytest.mark.parametrize("n_columns", [1, 3, 4, 11])
@pytest.mark.parametrize("given", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dense_products(length, n_columns, given, dtype):
    random = np.random.default_rng(0)
    owners, shrink = np.flatnonzero(random.random(100) < 0.8), 0.5 ** (np.arange(length) % 3)
    vectors = as_input(random.normal(size=(len(owners), length)), given)
    full = np.zeros((100, length))
    full[owners] = vectors * shrink
    block = DenseBlock(Vectors(owners, vectors), 10, 90, shrink, np.dtype(dtype))
    matrix, rows = random.normal(size=(length, n_columns)), random.normal(size=(80, 16))
    scores, tolerance = rows.astype(dtype), 1e-4 if dtype == np.float32 else 1e-12
    for power in (1, 2):
        expected = (full[10:90] ** power).T @ rows[:, :n_columns]
        assert_allclose(block.sums(scores, n_columns, power == 2), expected, atol=tolerance)
    block.add_scores(matrix, scores)
    rows[:, :n_columns] += full[10:90] @ matrix
    assert_allclose(scores, rows, atol=tolerance)
