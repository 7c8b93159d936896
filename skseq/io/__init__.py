"""Reading and writing files."""

from typing import TYPE_CHECKING

from skseq._lazy import lazy_attributes

if TYPE_CHECKING:
    from skseq.io._annotations.reading import read_annotations
    from skseq.io._annotations.writing import write_annotations
    from skseq.io._corpora.conll import read_conll, write_conll
    from skseq.io._corpora.conllu import read_conllu
    from skseq.io._corpora.conllu_writer import write_conllu
    from skseq.io._networks.bif import write_bif
    from skseq.io._networks.reading import read_network
    from skseq.io._networks.uai import read_evidence
    from skseq.io._networks.writing import write_network
    from skseq.io._saving.archive import load, save
else:
    __getattr__, __dir__ = lazy_attributes(
        __name__,
        {
            "_annotations.reading": ["read_annotations"],
            "_annotations.writing": ["write_annotations"],
            "_corpora.conll": ["read_conll", "write_conll"],
            "_corpora.conllu": ["read_conllu"],
            "_corpora.conllu_writer": ["write_conllu"],
            "_networks.bif": ["write_bif"],
            "_networks.reading": ["read_network"],
            "_networks.uai": ["read_evidence"],
            "_networks.writing": ["write_network"],
            "_saving.archive": ["load", "save"],
        },
    )

__all__ = [
    "load",
    "read_annotations",
    "read_conll",
    "read_conllu",
    "read_evidence",
    "read_network",
    "save",
    "write_annotations",
    "write_bif",
    "write_conll",
    "write_conllu",
    "write_network",
]
