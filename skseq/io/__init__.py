"""Reading and writing files."""

from skseq.io._conll import read_conll, write_conll
from skseq.io._conllu import read_conllu

__all__ = ["read_conll", "read_conllu", "write_conll"]
