"""The neural tagger."""

from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from scipy.sparse import csr_array
from sklearn.utils import Tags

from skseq._calls import atomic
from skseq._jit import Array
from skseq._validation import check_number, check_option, check_seed
from skseq.corpus import Corpus, Observations
from skseq.learn import EarlyStopping, Workers, progress_bar, warn_unconverged
from skseq.neural._devices import check_device, plain_torch
from skseq.neural._inputs import Encoded, Features, Words, only, read_tokens
from skseq.neural._model import Model, Scorer
from skseq.neural._network import CELLS, Design
from skseq.neural._training import Lessons, Settings, Trainer
from skseq.tagging import (
    DECODERS,
    BaseTagger,
    Constraints,
    class_costs,
    constrain_labels,
    read_weighted_labels,
    stream_classes,
)

# early_stopping="auto" holds a share out if there are so many sequences, and if that share has so
# many tokens outside the commonest class.
_ENOUGH, _ENOUGH_UNCOMMON = 500, 100


class NeuralTagger(BaseTagger):
    """A neural network that scores labels. By default it is a BiLSTM-CRF (Ma and Hovy 2016).

    Tokens may be words, which get embeddings of themselves and of their characters. They may also
    be feature dicts or a `Corpus`, whose features' embeddings are summed, or vectors.

    Parameters
    ----------
    encoder : {"birnn", "rnn", "window"}, default="birnn"
        A recurrent network in both directions or from the left, or a feed-forward one.
    output : {"crf", "memm", "softmax"}, default="crf"
        Labels are chosen together, or each given the one before, or each alone. Constraints hold
        under all three.
    cell : {"lstm", "gru", "elman"}, default="lstm"
    embedding_size : int, default=100
    spelling_size : int, default=100
        The number of filters over a word's characters; 0 leaves them out.
    hidden_size : int, default=128
        For each direction.
    n_layers : int, default=1
    window : int, default=2
        How many tokens on either side the window encoder sees.
    vectors : mapping from word to vector, or path, optional
        Where words' embeddings start, as in `WordVectors`. Their width replaces `embedding_size`,
        and their words are known even if training never shows them.
    dropout : float, default=0.3
        Rare words and features are also hidden at times, so that unknown ones are trained for.
    learning_rate : float, default=0.003
    max_norm : float, default=1.0
        The gradient of a batch's loss for each token is cut to this length.
    batch_tokens : int, default=512
        About so many tokens make a batch, from sequences of like length.
    constraints, class_weight, decoder
        As in `CRF`.
    max_iter : int, default=200
        The most epochs.
    tol : float, default=1e-3
    n_iter_no_change : int, default=3
        Stop when so many epochs have not lowered the loss by `tol` of the labels' entropy. Without
        early stopping that is the training loss, and twice as many epochs count.
    early_stopping : bool or "auto", default="auto"
        Whether that loss is on held-out sequences, in which case the best epoch's weights are kept.
        ``"auto"`` holds some out if there are 500, with enough tokens of the rarer labels.
    validation_fraction : float, default=0.05
    warm_start : bool, default=False
        Whether `fit` goes on from the current weights.
    device : str, default="cpu"
        Where torch trains. Prediction is on the CPU.
    n_jobs : int, optional
        Threads for prediction. Training uses as many as torch is set to.
    random_state : int or RandomState, optional
        With the same number of torch's threads, it gives the same model on the CPU.
    verbose : bool, default=False

    Attributes
    ----------
    classes_, scheme_, n_iter_, converged_
        As in `CRF`.
    loss_curve_ : ndarray of shape (n_iter_,)
        Each epoch's loss for each token.
    validation_scores_ : ndarray of shape (n_iter_,), or None
        The held-out log-likelihood for each token.

    Examples
    --------
    >>> X, y = [["red", "fox"], ["fox"]], [["ADJ", "NOUN"], ["NOUN"]]
    >>> NeuralTagger(random_state=0).fit(X, y).predict([["red", "ox"]]).tolist()
    [['ADJ', 'NOUN']]
    """

    def __init__(
        self,
        encoder: str = "birnn",
        output: str = "crf",
        *,
        cell: str = "lstm",
        embedding_size: int = 100,
        spelling_size: int = 100,
        hidden_size: int = 128,
        n_layers: int = 1,
        window: int = 2,
        vectors: Any = None,
        dropout: float = 0.3,
        learning_rate: float = 0.003,
        max_norm: float = 1.0,
        batch_tokens: int = 512,
        constraints: Any = "auto",
        class_weight: Any = None,
        decoder: str = "viterbi",
        max_iter: int = 200,
        tol: float = 1e-3,
        n_iter_no_change: int = 3,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.05,
        warm_start: bool = False,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.encoder = encoder
        self.output = output
        self.cell = cell
        self.embedding_size = embedding_size
        self.spelling_size = spelling_size
        self.hidden_size = hidden_size
        self.n_layers = n_layers
        self.window = window
        self.vectors = vectors
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.max_norm = max_norm
        self.batch_tokens = batch_tokens
        self.constraints = constraints
        self.class_weight = class_weight
        self.decoder = decoder
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.warm_start = warm_start
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    @plain_torch()
    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the weights. If this fails, the model stays as it was.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
            A sequence is a list of words or of feature dicts, or an array of vectors.
        y : iterable of label lists, shaped like `X`
            None is an unknown label and a set means "one of these".
        sample_weight : array-like of shape (n_sequences,), optional

        Returns
        -------
        self
        """
        check_option("warm_start", self.warm_start, (True, False))
        earlier = getattr(self, "_model", None) if self.warm_start else None
        trainer, lessons, random, labels = self._prepare(X, y, sample_weight, earlier, None)
        pieces, held = self._hold_out(lessons, random)
        trainer.notice(pieces)
        patience = self.n_iter_no_change * (1 if len(held) else 2)
        losses: list[float] = []
        stopper: EarlyStopping[Model] = EarlyStopping(
            lambda _: trainer.held_out(held) if len(held) else -losses[-1],
            patience,
            self.tol * lessons.entropy(),
        )
        with progress_bar("NeuralTagger", self.verbose) as show:
            converged = False
            while not converged and len(losses) < self.max_iter:
                losses.append(trainer.epoch(pieces))
                show(losses[-1])
                converged = stopper.should_stop(model := trainer.model())
        if not converged:
            warn_unconverged(self, len(losses), self.max_iter)
        self._keep(stopper.best if len(held) and stopper.best else model, labels, losses)
        self.validation_scores_ = np.array(stopper.scores) if len(held) else None
        self.converged_ = converged
        return self

    @plain_torch()
    @atomic
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more sequences in one pass. They may bring new words, features and labels.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.
        classes : list of labels, optional
            Labels to know already, before they occur.

        Returns
        -------
        self
        """
        earlier = getattr(self, "_model", None)
        past = stream_classes(classes, self.classes_ if earlier else None)
        trainer, lessons, _, labels = self._prepare(X, y, sample_weight, earlier, past)
        trainer.notice(pieces := lessons.labelled())
        losses = [*(self.loss_curve_ if earlier else ()), trainer.epoch(pieces)]
        self._keep(trainer.model(), labels, losses)
        self.validation_scores_, self.converged_ = None, False
        return self

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, earlier: Model | None, past: Array | None
    ) -> tuple[Trainer, Lessons, RandomState, Constraints]:
        """Check everything, and give a trainer and its lessons."""
        settings, random = self._check_parameters(), check_seed(self.random_state)
        if earlier:  # or every call would draw the same numbers
            random = RandomState([random.randint(2**31), earlier.n_steps % 2**31])
        tokens = read_tokens(X)
        labels, weights = read_weighted_labels(y, tokens.offsets, sample_weight)
        so_far = self._constraints if earlier and past is not None else None
        labels, constraints = constrain_labels(labels, self.constraints, past, so_far)
        tokens = tokens if weights.all() else only(tokens, weights > 0)
        reader, vectors = (earlier.reader, None) if earlier else self._new_reader(tokens)
        design = Design(*(np.array(getattr(self, name)).item() for name in Design._fields))
        if self.vectors is not None:
            rows = earlier.embeddings if earlier else np.asarray(vectors)
            design = design._replace(embedding_size=rows.shape[1])
        if earlier and design != earlier.design:
            name = next(k for k, v in design._asdict().items() if v != getattr(earlier.design, k))
            raise ValueError(
                f"{name} has changed, so training cannot go on from the current weights"
            )
        reader = _matching(reader, tokens).extended(tokens)
        model = Model.start(design, reader, (labels.classes, constraints.allowed), random, earlier)
        if vectors is not None:
            model.take_vectors(vectors)
        costs = class_costs(self.class_weight, labels, weights, past is not None)
        costs = np.zeros(len(labels.classes)) if costs is None else costs
        lessons = Lessons.of(reader.encode(tokens), labels, costs, weights)
        trainer = Trainer(model, lessons, settings, random)
        return trainer, lessons, random, constraints

    def _new_reader(self, tokens: Corpus | Observations) -> tuple[Words | Features, Array | None]:
        if isinstance(tokens, Observations):
            return Words.starting(self.vectors)
        if self.vectors is not None:
            raise ValueError("vectors is for words, but X has features. Add WordVectors to those")
        return Features.starting(), None

    def _hold_out(self, lessons: Lessons, random: RandomState) -> tuple[Array, Array]:
        """Give the pieces of sequences to train on, and those to stop by."""
        pieces = lessons.labelled()
        if self.early_stopping and len(pieces) > 1:
            rest, held = lessons.split(self.validation_fraction, random)
            is_telling = len(pieces) >= _ENOUGH and lessons.n_uncommon(held) >= _ENOUGH_UNCOMMON
            if is_telling or self.early_stopping != "auto":
                return rest, held
        elif self.early_stopping and self.early_stopping != "auto":
            raise ValueError("early_stopping needs at least two labelled sequences")
        return pieces, pieces[:0]

    def _keep(self, model: Model, labels: Constraints, losses: list[float]) -> None:
        self._chain, self._model, self.classes_ = model.chain(), model, model.classes
        self.scheme_ = labels.scheme
        self._constraints: Constraints = labels
        self.loss_curve_: Array = np.array(losses)
        self.n_iter_ = len(losses)

    def _check_parameters(self) -> Settings:
        check_option("encoder", self.encoder, ("birnn", "rnn", "window"))
        check_option("output", self.output, ("crf", "memm", "softmax"))
        check_option("cell", self.cell, CELLS)
        check_option("decoder", self.decoder, DECODERS)
        check_option("early_stopping", self.early_stopping, ("auto", True, False))
        for name in (
            "embedding_size",
            "hidden_size",
            "batch_tokens",
            "max_iter",
            "n_iter_no_change",
        ):
            check_number(name, getattr(self, name), 1, integer=True, at_most=10**7)
        check_number("spelling_size", self.spelling_size, 0, integer=True, at_most=10**7)
        check_number("n_layers", self.n_layers, 1, integer=True, at_most=50)
        check_number("window", self.window, 0, integer=True, at_most=50)
        check_number("dropout", self.dropout, 0, at_most=0.99)
        check_number("validation_fraction", self.validation_fraction, 1e-6, at_most=0.99)
        check_number("learning_rate", self.learning_rate, 1e-12, at_most=100)
        check_number("max_norm", self.max_norm, 1e-12)
        check_number("tol", self.tol, 0)
        Workers(self.n_jobs)
        rate, dropout, max_norm = map(float, (self.learning_rate, self.dropout, self.max_norm))
        return Settings(int(self.batch_tokens), rate, dropout, max_norm, check_device(self.device))

    def _read(self, X: Any) -> Corpus | Observations:
        return read_tokens(X)

    def _scorer(self, tokens: Corpus | Observations) -> Scorer:
        if not tokens.n_tokens:
            return Scorer(self._model, Encoded(csr_array((0, 0)), 1.0), tokens.offsets)
        data = _matching(self._model.reader, tokens).encode(tokens)
        return Scorer(self._model, data, tokens.offsets)


def _matching(reader: Words | Features, tokens: Corpus | Observations) -> Any:
    """Require tokens of the kind that a reader knows."""
    if isinstance(reader, Words) != isinstance(tokens, Observations):
        kinds = ("words", "features") if isinstance(reader, Words) else ("features", "words")
        raise TypeError("the model was fitted on {}, but X holds {}".format(*kinds))
    return reader
