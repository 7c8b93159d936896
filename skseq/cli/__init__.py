"""The ``skseq`` command: train a tagger on a file, tag with it, score it, and compile it."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext

from skseq._jit import announcing_compilation
from skseq.cli._apply import evaluate, tag
from skseq.cli._arguments import build_parser
from skseq.cli._compile import compile_kernels
from skseq.cli._messages import in_terms_of_options, say
from skseq.cli._train import train

_COMMANDS = {"train": train, "tag": tag, "eval": evaluate, "compile": compile_kernels}

# These have a message for the user. Any other error is a bug, and keeps its traceback.
_REPORTED_ERRORS = (ImportError, LookupError, MemoryError, RuntimeError, TypeError, ValueError)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    parser = build_parser()
    options, rest = parser.parse_known_args(arguments)
    if options.command == "tag" and options.file == "-" and rest and not rest[0].startswith("--"):
        options.file = rest.pop(0)  # argparse misses an optional name that follows an option
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    is_watched = getattr(options, "progress", sys.stderr.isatty())
    notice = announcing_compilation(say) if is_watched else nullcontext()
    try:
        with warnings.catch_warnings(), notice:
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            _COMMANDS[options.command](options)
    except BrokenPipeError:  # the reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 1
    except _REPORTED_ERRORS as error:
        say(in_terms_of_options(str(error) or repr(error)))
        return 1
    return 0
