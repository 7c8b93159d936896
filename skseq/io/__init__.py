"""Reading and writing files."""

from skseq.io._bif import write_bif
from skseq.io._conll import read_conll, write_conll
from skseq.io._conllu import read_conllu, write_conllu
from skseq.io._networks import read_network
from skseq.io._saving.archive import load, save
from skseq.io._uai import read_evidence

__all__ = [
    "load",
    "read_conll",
    "read_conllu",
    "read_evidence",
    "read_network",
    "save",
    "write_bif",
    "write_conll",
    "write_conllu",
]
