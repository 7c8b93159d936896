"""The command's options."""

import argparse
import sys
from typing import NoReturn

import skseq
from skseq._jit.cpus import BASELINES
from skseq.cli._raw_text import ANNOTATION_FORMATS
from skseq.cli._train import TAGGERS

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


class _OneLineErrorParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def build_parser() -> argparse.ArgumentParser:
    """Describe the commands."""
    parser = _OneLineErrorParser(
        prog="skseq",
        description="Train, apply and score taggers on CoNLL, TSV and CSV files, and on raw text.",
    )
    parser.add_argument("--version", action="version", version=f"skseq {skseq.__version__}")
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="{train,tag,eval,compile}"
    )

    train = commands.add_parser("train", help="train a tagger, and save it")
    train.add_argument("file", help="labelled sentences or annotated texts; - is standard input")
    train.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    train.add_argument("-t", "--tagger", choices=TAGGERS, default="crf")
    train.add_argument(
        "-p",
        "--param",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a parameter of the tagger, or of SpanExtractor, or with features__ of TokenFeatures; "
        "may be repeated",
    )
    train.add_argument("--cv", type=int, metavar="FOLDS", help="first print cross-validated scores")
    train.add_argument(
        "--progress",
        action=argparse.BooleanOptionalAction,
        default=sys.stderr.isatty(),
        help="show a progress bar; by default only in a terminal",
    )

    tag = commands.add_parser("tag", help="label sentences, and write them to standard output")
    tag.add_argument("model")
    tag.add_argument("file", nargs="?", default="-", help="by default standard input")
    tag.add_argument("--probabilities", action="store_true", help="add each label's probability")
    tag.add_argument("--threshold", type=float, help="the least probability of a span in raw text")

    score = commands.add_parser("eval", help="score a model on labelled sentences")
    score.add_argument("model")
    score.add_argument("file", help="labelled sentences or annotated texts; - is standard input")
    score.add_argument("--threshold", type=float, help="as in tag")

    build = commands.add_parser("compile", help="compile kernels ahead of time, for deployment")
    build.add_argument(
        "models", nargs="*", metavar="MODEL", help="saved models; by default every family"
    )
    build.add_argument(
        "--script",
        action="append",
        default=[],
        metavar="FILE",
        help="run a Python program, and keep the kernels that it uses; may be repeated",
    )
    build.add_argument(
        "--cpu", choices=["native", *BASELINES], default="native", help="by default this CPU"
    )
    build.add_argument(
        "-o", "--output", metavar="FOLDER", help="by default $SKSEQ_KERNELS, or else in the package"
    )

    for command in (train, tag, score):
        formats = ["conll", "conllu"]
        format_help = "by default it follows from the file's name"
        if command is tag:
            formats += ["text", "document", "jsonl"]
            format_help += "; text is a sentence or text a line, and document is one text"
        else:
            formats += ANNOTATION_FORMATS
            command.add_argument(
                "--offsets",
                choices=["codepoints", "utf-16"],
                help="what annotations' offsets count",
            )
        command.add_argument("-f", "--format", choices=formats, help=format_help)
        command.add_argument(
            "-c",
            "--columns",
            metavar="NAMES",
            help="such as word,pos,label, with _ to skip one; for CoNLL-U, the columns to read",
        )
        command.add_argument(
            "-s",
            "--separator",
            type=lambda text: _SEPARATORS.get(text, text),
            help="a character, tab or space; by default whichever fits the rows",
        )
        command.add_argument(
            "--label", help="the CoNLL-U field with the labels, such as misc:name; by default upos"
        )
        command.add_argument("--encoding", default="utf-8", help="of the file; output is UTF-8")
    return parser
