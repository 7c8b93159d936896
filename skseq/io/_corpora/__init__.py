"""Files of labelled sentences: column files, CoNLL-U and plain text."""
