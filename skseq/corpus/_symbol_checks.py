"""Refusing input to a generative model that no longer matches its training input."""

from collections.abc import Callable

from skseq.corpus._corpus import Corpus
from skseq.corpus._observations import Observations
from skseq.corpus._schema import MIN_SHARE_KNOWN, MIN_TOKENS_TO_JUDGE, Schema
from skseq.corpus._symbols import Symbols


def check_symbols(observations: Observations, share_known: Callable[[], float]) -> None:
    """Refuse a batch of symbols that are nearly all new. A model's own list is their schema."""
    symbols = observations.values
    if observations.n_tokens < MIN_TOKENS_TO_JUDGE or not isinstance(symbols, Symbols):
        return
    share = share_known()
    if share < MIN_SHARE_KNOWN and (symbols.codes >= 0).sum() >= MIN_TOKENS_TO_JUDGE:
        examples = ", ".join(map(repr, symbols.symbols[:3]))
        raise ValueError(
            f"the model knows only {share:.1%} of the symbols in X, which include {examples}. "
            "Give them in the same form as in fit, with the same case and type"
        )


def check_observations(
    observations: Observations,
    schema: Schema | None,
    share_known: Callable[[Observations], float],
) -> None:
    """Check the input of a generative model, which sums missing values out."""
    check_symbols(observations, lambda: share_known(observations))
    if schema and isinstance(observations.values, Corpus):
        schema.check(
            observations.values,
            lambda corpus: share_known(observations.with_values(corpus)),
            allow_missing=True,
            are_rows=observations.is_table,
        )
