"""Score the neural architectures on EWT, and time the chain loss against pytorch-crf."""

import torch
import torchcrf
from common import DATA, race, row, seconds, table

from skseq.io import read_conllu
from skseq.neural import NeuralTagger, chain_loss

ARCHITECTURES = [
    ("birnn", "crf"),
    ("birnn", "softmax"),
    ("rnn", "softmax"),
    ("window", "memm"),
    ("window", "softmax"),
]


def read(split):
    return read_conllu(DATA / f"ud_english_ewt/en_ewt-ud-{split}.conllu.gz")


def losses(name, lengths):
    """Time the loss and its gradient on batches of 32 sentences, after checking that they agree."""
    peer, batches = torchcrf.CRF(17, batch_first=True), []
    steps = torch.zeros(18, 18)
    steps[:-1, :-1], steps[-1, :-1] = peer.transitions, peer.start_transitions
    steps[:-1, -1] = peer.end_transitions
    steps = steps.detach().requires_grad_()
    for own in lengths.reshape(-1, 32):
        mask = torch.arange(own.max()) < own[:, None]
        scores = torch.randn(*mask.shape, 17, requires_grad=True)
        batches.append((scores, torch.randint(17, mask.shape), own, mask))

    def theirs():
        inputs = list(peer.parameters())
        return [
            torch.autograd.grad(-peer(x, y, mask), [x, *inputs], allow_unused=True)[0]
            for x, y, _, mask in batches
        ]

    def ours():
        return [
            torch.autograd.grad(chain_loss(x, y, n, steps), [x, steps])[0] for x, y, n, _ in batches
        ]

    torch.testing.assert_close(ours(), theirs(), atol=1e-3, rtol=0)
    a, b = (1e3 * own / len(batches) for own in race(theirs, ours))
    row(name, f"{a:.1f} ms", f"{b:.2f} ms", f"{a / b:.1f}x")


def loss_table():
    torch.manual_seed(0)
    lengths = torch.tensor([len(own) for own in read("train")[0]])
    lengths = lengths[torch.randperm(len(lengths))[:1600]]
    table("a batch of EWT's lengths", "pytorch-crf", "skseq", "ratio")
    for n_threads in (1, 2):
        torch.set_num_threads(n_threads)
        losses(f"at random, threads: {n_threads}", lengths)
        losses(f"of like length, threads: {n_threads}", lengths.sort()[0])


def architectures():
    torch.set_num_threads(1)
    train, test = read("train"), read("test")
    table("`encoder`, `output`", "accuracy", "epochs", "fit", "words a second")
    for pair in ARCHITECTURES:
        tagger = NeuralTagger(*pair, random_state=0)
        minutes, accuracy = seconds(tagger.fit, *train) / 60, 100 * tagger.score(*test)
        speed = sum(map(len, test[0])) / seconds(tagger.predict, test[0])
        row(
            ", ".join(pair),
            f"{accuracy:.2f}",
            tagger.n_iter_,
            f"{minutes:.1f} min",
            f"{speed:,.0f}",
        )


if __name__ == "__main__":
    loss_table()
    architectures()
