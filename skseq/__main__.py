"""``python -m skseq`` is the ``skseq`` command."""

import sys

from skseq.cli import main

if __name__ == "__main__":
    sys.exit(main())
