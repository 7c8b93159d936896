"""The dependency parser."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skseq._calls import atomic
from skseq._jit import Array
from skseq._validation import (
    check_number,
    check_option,
    check_same_lengths,
    check_sample_weight,
    check_seed,
    describe,
)
from skseq.corpus import Labels, Trees
from skseq.graph import Factor, FactorGraph
from skseq.learn import Workers, progress_bar, warn_unconverged
from skseq.metrics import las_score
from skseq.nlp._parsing.beliefs import STRONGEST
from skseq.nlp._parsing.heads import HeadModel, Piece, cut_pieces
from skseq.nlp._parsing.parts import Parts
from skseq.nlp._parsing.relations import Families, Labeller
from skseq.nlp._parsing.templates import compile_parts
from skseq.nlp._parsing.training import projectivised, train, training_steps
from skseq.nlp._parsing.trees import TreeFactor
from skseq.nlp._parsing.words import Lexicon, Sentences
from skseq.tagging import CRF

# A model that only prunes needs no more, and with more it is too sure of its training sentences.
_PRUNER_EPOCHS = 2


class DependencyParser(BaseEstimator):
    """A log-linear model of dependency trees, by belief propagation (Smith and Eisner 2008).

    Each possible arc is a variable, and one factor requires those that are on to form a tree with
    one root. A CRF then names the arcs of the chosen tree.

    `X` holds sentences of up to 1,000 tokens: dicts with a word, a part of speech and any further
    columns, or bare words. `y` holds a list of (head, relation) pairs for each. Heads count words
    from 1, and 0 is the root.

    Parameters
    ----------
    order : {1, 2}, default=2
        At order 1 arcs are scored alone, and inference is exact. Order 2 also scores grandparents
        and pairs of siblings, by loopy propagation over the arcs that a first-order model keeps.
    projective : bool, default=False
        Whether arcs may not cross. A training tree in which they do is replaced by the projective
        one that keeps most of its arcs.
    c2 : float, default=1.0
        The L2 penalty on the weights of arcs and pairs.
    max_heads : int, default=15
        At order 2, how many of its likeliest heads a word keeps, beside its head in the best tree.
    max_sweeps : int, default=10
        At order 2, the most rounds of messages for a sentence.
    word_key : str, default="word"
    tag_key : str, optional
        The column with the coarse part of speech. By default it is the first of upos, pos, tag,
        cpos and xpos that the tokens have. Failing that, a word's last two letters stand in.
    columns : list of str, optional
        The columns to use beside the word and that tag. By default all but head, deprel and deps.
    max_iter : int, default=100
        The most epochs of stochastic gradient.
    tol : float, default=0.01
        Stop when an epoch lowers the loss by less than this share of the first epoch's loss.
    n_jobs : int, optional
        Threads. Results do not depend on it.
    warm_start : bool, default=False
        Whether to go on from the last fit, which needs the same words, columns and order.
    random_state : int or RandomState, optional
        Orders the training sentences.
    verbose : bool, default=False

    Attributes
    ----------
    relations_ : ndarray of shape (n_relations,)
    n_iter_ : int
    converged_ : bool
    loss_curve_ : ndarray of shape (n_iter_,)
        Each epoch's penalised loss, summed while the weights move.

    Examples
    --------
    >>> X = [[{"word": "dogs", "upos": "NOUN"}, {"word": "bark", "upos": "VERB"}]]
    >>> parser = DependencyParser().fit(X, [[(2, "nsubj"), (0, "root")]])
    >>> parser.predict([[{"word": "cats", "upos": "NOUN"}, {"word": "purr", "upos": "VERB"}]])[0]
    [(2, 'nsubj'), (0, 'root')]
    """

    def __init__(
        self,
        order: int = 2,
        *,
        projective: bool = False,
        c2: float = 1.0,
        max_heads: int = 15,
        max_sweeps: int = 10,
        word_key: str = "word",
        tag_key: str | None = None,
        columns: Any = None,
        max_iter: int = 100,
        tol: float = 0.01,
        n_jobs: int | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.order = order
        self.projective = projective
        self.c2 = c2
        self.max_heads = max_heads
        self.max_sweeps = max_sweeps
        self.word_key = word_key
        self.tag_key = tag_key
        self.columns = columns
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.dict = tags.target_tags.required = True
        return tags

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from trees. If this fails, the model stays as it was.

        Parameters
        ----------
        X : iterable of sentences
        y : iterable of lists of (head, relation), shaped like `X`
        sample_weight : array-like of shape (n_sentences,), optional

        Returns
        -------
        self
        """
        random = self._check_parameters()
        lexicon, columns, offsets = Lexicon.learn(X, self.word_key, self.tag_key, self.columns)
        trees = Trees.encode(y).check()
        check_same_lengths(offsets, trees.offsets, "X", "y")
        weights = check_sample_weight(sample_weight, len(offsets) - 1)
        if not (weights * np.diff(offsets)).any():
            raise ValueError("X has no tokens to train on")
        tagger = CRF(c2=0.2, constraints=None, n_jobs=self.n_jobs, verbose=self.verbose)
        families = Families.of(trees.parents(), offsets, columns, lexicon)
        labeller = Labeller.fit(families, trees, weights, tagger)

        heads = projectivised(trees.heads, offsets) if self.projective else trees.heads
        earlier = self._earlier_weights(lexicon)
        steps = training_steps(lexicon.number(columns, offsets), heads, weights, random)
        templates = compile_parts(lexicon.names, lexicon.further, lexicon.traits)
        models: list[HeadModel] = []
        with Workers(self.n_jobs) as workers:
            for order in range(1, self.order + 1):
                is_last = order == self.order
                if models:
                    steps = [list(workers.map(models[0].prune, step)) for step in steps]
                model = HeadModel(templates[: 2 * order], earlier[order - 1], *self._inference())
                if len(model.weights) and not is_last:  # more epochs would spoil the pruner
                    models.append(model)
                    continue
                with progress_bar(f"DependencyParser, order {order}", self.verbose) as show:
                    schedule = (self.max_iter if is_last else _PRUNER_EPOCHS, self.tol, show)
                    result = train(model, steps, float(self.c2), schedule, random, workers)
                models.append(model._replace(weights=result.x.astype(np.float32)))
        if not result.converged:
            warn_unconverged(self, len(result.losses), self.max_iter)
        self._lexicon, self._models, self._labeller = lexicon, models, labeller
        self.relations_, self.loss_curve_ = trees.relations.classes, np.array(result.losses)
        self.n_iter_, self.converged_ = len(result.losses), result.converged
        return self

    def predict(self, X: Any) -> Array:
        """Give each sentence the tree that is expected to have the most right heads.

        Parameters
        ----------
        X : iterable of sentences

        Returns
        -------
        ndarray of shape (n_sentences,), dtype object
            A list of (head, relation) for each sentence. It is always a tree with one root.
        """
        check_is_fitted(self)
        columns, offsets = self._lexicon.read(X)
        found = self._each(self._lexicon.number(columns, offsets), self._models[-1].trees)
        heads = np.concatenate([np.empty(0, np.int64), *found])
        trees = Trees(heads, Labels(self.relations_, heads[:0], offsets))
        families = Families.of(trees.parents(), offsets, columns, self._lexicon)
        codes = self._labeller.predict(families, self.n_jobs)
        return Trees(heads, Labels(self.relations_, codes, offsets)).to_lists()

    def predict_proba(self, X: Any) -> Array:
        """Give the probability of each head for each word.

        Parameters
        ----------
        X : iterable of sentences

        Returns
        -------
        ndarray of shape (n_sentences,), dtype object
            An array of shape (n, n + 1) for a sentence of n words, with the root in column 0. At
            order 2 these are beliefs, and a head that was pruned has 0.
        """
        check_is_fitted(self)
        sentences = self._lexicon.number(*self._lexicon.read(X))
        tables = self._each(sentences, lambda parts, beliefs: parts.tables(beliefs, 0.0))
        return np.fromiter((table[1:] for table in tables), object, len(tables))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the labelled attachment score: the share of words with the right head and relation.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
        """
        return las_score(y, self.predict(X), sample_weight=sample_weight)

    def to_factor_graph(self, sentence: Any) -> FactorGraph:
        """Give one sentence's model, to ask what follows if some arcs are known.

        Parameters
        ----------
        sentence : list of tokens

        Returns
        -------
        FactorGraph
            For ``method="bp"``. Its variables are the (head, dependent) pairs that were not pruned,
            with the states False and True.
        """
        check_is_fitted(self)
        sentences, model = self._lexicon.number(*self._lexicon.read([sentence])), self._models[-1]
        parts = Parts(sentences, self._candidates(sentences).arcs, model.templates)
        arcs = [(head, word) for head, word in parts.arcs.tolist()]
        states = dict.fromkeys(arcs, (False, True))
        own, shared = np.split(parts.scores(model.weights), [len(arcs)])
        factors: list[Any] = [TreeFactor(arcs, len(sentences.values) - 1, model.projective)]
        for arc, score in zip(arcs, own, strict=True):
            factors.append(Factor([arc], np.exp([-score / 2, score / 2]), states))
        for (a, b), gain in zip(
            parts.pairs, np.exp(shared.clip(-STRONGEST, STRONGEST)), strict=True
        ):
            factors.append(Factor([arcs[a], arcs[b]], [[1, 1], [1, gain]], states))
        return FactorGraph(factors, states)

    def _candidates(self, sentences: Sentences) -> Piece:
        return self._models[0].prune(Piece(sentences)) if self._models[1:] else Piece(sentences)

    def _each(
        self, sentences: Sentences, answer: Callable[[Parts, Array], Iterable[Array]]
    ) -> list[Array]:
        """List ``answer(parts, beliefs)``, which has an item for each sentence."""

        def of_piece(run: slice) -> list[Array]:
            piece = self._candidates(sentences.take(np.arange(run.start, run.stop)))
            return list(answer(*self._models[-1].beliefs(piece)))

        with Workers(self.n_jobs) as workers:
            runs = cut_pieces(np.diff(sentences.starts))
            return list(chain.from_iterable(workers.map(of_piece, runs)))

    def _earlier_weights(self, lexicon: Lexicon) -> list[Array]:
        """Give each order's weights to go on from, which are empty for a fresh start."""
        if not (self.warm_start and hasattr(self, "_models")):
            return [np.empty(0)] * self.order
        if len(self._models) != self.order or not lexicon.is_like(self._lexicon):
            raise ValueError("warm_start needs the same order, columns and words as the last fit")
        return [model.weights for model in self._models]

    def _inference(self) -> tuple[bool, int, int]:
        return bool(self.projective), int(self.max_sweeps), int(self.max_heads)

    def _check_parameters(self) -> RandomState:
        check_number("order", self.order, 1, integer=True, at_most=2)
        for name in ("projective", "warm_start"):
            check_option(name, getattr(self, name), (True, False))
        for name in ("c2", "tol"):
            check_number(name, getattr(self, name), 0)
        check_number("max_iter", self.max_iter, 1, integer=True)
        check_number("max_heads", self.max_heads, 1, integer=True, at_most=50)
        check_number("max_sweeps", self.max_sweeps, 2, integer=True, at_most=10_000)
        keys = () if self.columns is None else self.columns
        if not (isinstance(keys, list | tuple) and all(isinstance(key, str) for key in keys)):
            raise TypeError(f"columns must be None or a list of keys, got {describe(keys)}")
        return check_seed(self.random_state)
