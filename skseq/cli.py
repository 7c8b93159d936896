"""The ``skseq`` command: train a tagger on a CoNLL file, tag with it, and score it."""

import argparse
import ast
import io
import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import skseq
from skseq._calls import warn
from skseq._files import read_lines
from skseq._jit import Array
from skseq._validation import check_number
from skseq.io._stream import FileLayout, Lines, batches, fields_of
from skseq.metrics import span_report, token_accuracy_score
from skseq.spans import parse_label
from skseq.tagging import BaseTagger

_LINEAR_TAGGERS = {"crf": skseq.CRF, "memm": skseq.MEMM, "perceptron": skseq.StructuredPerceptron}

_BATCH_LINES = 5_000

# A first label that is one of these, and occurs only once, is taken for a column's heading.
_HEADINGS = ("label", "labels", "tag", "tags", "ner", "pos", "chunk", "class")

# The key in a model's notes under which `train` keeps the layout of the training file.
_LAYOUT_NOTE = "file form"

# These have a message for the user. Any other error is a bug, and keeps its traceback.
_REPORTED_ERRORS = (ImportError, LookupError, MemoryError, RuntimeError, TypeError, ValueError)


class _LabelledFile(NamedTuple):
    layout: FileLayout
    X: list[list[object]]
    y: list[list[str]]
    documents: Array


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    parser = _build_parser()
    options, rest = parser.parse_known_args(arguments)
    if options.run is _tag and options.file == "-" and rest and not rest[0].startswith("--"):
        options.file = rest.pop(0)  # argparse misses an optional name that follows an option
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            options.run(options)
    except BrokenPipeError:  # the reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        _say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 1
    except _REPORTED_ERRORS as error:
        # The library's advice names its argument, which here is an option.
        _say(re.sub(r"encoding='([\w-]+)'", r"--encoding \1", str(error) or repr(error)))
        return 1
    return 0


def _say(message: str) -> None:
    """Write a message to standard error, as one line."""
    print("skseq:", *message.split(), file=sys.stderr)


class _OneLineErrorParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def _build_parser() -> argparse.ArgumentParser:
    parser = _OneLineErrorParser(
        prog="skseq", description="Train, apply and score taggers on CoNLL files."
    )
    parser.add_argument("--version", action="version", version=f"skseq {skseq.__version__}")
    commands = parser.add_subparsers(required=True, metavar="{train,tag,eval}")

    train = commands.add_parser("train", help="train a tagger, and save it")
    train.add_argument("file", help="labelled sentences; - is standard input")
    train.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    train.add_argument("-t", "--tagger", choices=[*_LINEAR_TAGGERS, "hmm", "neural"], default="crf")
    train.add_argument(
        "-p",
        "--param",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a parameter of the tagger, or with features__ of TokenFeatures; may be repeated",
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

    score = commands.add_parser("eval", help="score a model on labelled sentences")
    score.add_argument("model")
    score.add_argument("file", help="labelled sentences; - is standard input")

    for command, run in ((train, _train), (tag, _tag), (score, _eval)):
        command.set_defaults(run=run)
        formats = ["conll", "conllu"]
        format_help = "conll, unless the name ends in .conllu"
        if command is tag:
            formats.append("text")
            format_help += "; text is a sentence a line"
        command.add_argument("-f", "--format", choices=formats, help=format_help)
        command.add_argument(
            "-c",
            "--columns",
            metavar="NAMES",
            help="such as word,pos,label, with _ to skip one; for CoNLL-U, the columns to read",
        )
        command.add_argument("--label", help="the CoNLL-U column with the labels; by default upos")
        command.add_argument("--encoding", default="utf-8", help="of the file; output is UTF-8")
    return parser


def _train(options: argparse.Namespace) -> None:
    model = _new_model(options)
    output = Path(options.output)
    _check_output(output)
    layout, X, y, documents = _read_labelled(options, trained=None)
    if options.cv is not None:
        check_number("--cv", options.cv, 2, integer=True, at_most=len(X))
        if len(set(documents)) >= options.cv:
            y_pred = cross_val_predict(model, X, y, cv=GroupKFold(options.cv), groups=documents)
        else:
            y_pred = cross_val_predict(model, X, y, cv=KFold(options.cv))
        _print_scores(y, y_pred)
    skseq.save(model.fit(X, y), output, {_LAYOUT_NOTE: list(layout)})


def _check_output(output: Path) -> None:
    """Refuse, before training, a path that cannot be written or that holds anything but a model."""
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise ValueError(f"cannot write {output}: it must be a file in a folder that exists")
    if output.is_file() and output.stat().st_size:
        with output.open("rb") as file:
            if b"model.json" not in file.read(40):  # the first member of a model's archive
                raise ValueError(f"the model would replace the data in {output}; remove it first")


def _new_model(options: argparse.Namespace) -> Pipeline:
    if options.tagger == "neural":
        from skseq.neural import NeuralTagger

        steps: list[tuple[str, BaseEstimator]] = [("tagger", NeuralTagger())]
    elif options.tagger == "hmm":
        steps = [("tagger", skseq.HMMTagger())]
    else:
        steps = [("features", skseq.TokenFeatures()), ("tagger", _LINEAR_TAGGERS[options.tagger]())]
    model = Pipeline(steps).set_params(tagger__verbose=options.progress, tagger__random_state=0)
    known = {name.removeprefix("tagger__"): name for name in model.get_params() if "__" in name}
    for setting in options.param:
        name, equals, text = setting.partition("=")
        if name not in known or not equals:
            raise ValueError(
                f"-p takes NAME=VALUE, got {setting!r}. The names are {', '.join(known)}"
            )
        model.set_params(**{known[name]: _parse_value(text)})
    return model


def _parse_value(text: str) -> object:
    """Read a Python literal, or else take the text as a string."""
    try:
        return ast.literal_eval(text.title() if text in ("true", "false", "none") else text)
    except (SyntaxError, ValueError):
        return text


def _tag(options: argparse.Namespace) -> None:
    model, trained = _load_tagger(options.model)
    # A program at the other end of a pipe may wait for each answer before it sends more.
    is_pipe = options.file == "-" and not os.path.isfile("/dev/stdin")
    name, layout, lines = _open_input(options, trained, needs_labels=False)
    _check_fitted(model, options.model)
    for batch in batches(lines, 1 if is_pipe else _BATCH_LINES, is_text=layout.kind == "text"):
        X, _, _ = layout.read(batch, name)
        predictions = _predict_fields(model, X, options.probabilities) if X else []
        output = layout.with_predictions(batch, iter(predictions))
        print("".join(f"{line}\n" for line in output), end="", flush=True)


def _predict_fields(
    model: BaseEstimator, X: list[list[object]], with_probabilities: bool
) -> list[list[str]]:
    """Give the text to add for each token: its label, and if asked that label's probability."""
    labels = list(chain.from_iterable(model.predict(X)))
    if not with_probabilities:
        return [[str(label)] for label in labels]
    columns = np.searchsorted(model.classes_, np.array(labels, model.classes_.dtype))
    probabilities = np.vstack(model.predict_proba(X))[np.arange(len(labels)), columns]
    return [[str(label), f"{p:.4f}"] for label, p in zip(labels, probabilities, strict=True)]


def _eval(options: argparse.Namespace) -> None:
    model, trained = _load_tagger(options.model)
    _, X, y, _ = _read_labelled(options, trained)
    _check_fitted(model, options.model)
    if set().union(*y).isdisjoint(map(str, model.classes_)):
        raise ValueError(
            f"the model knows none of the file's labels, such as {y[0][0]!r}; check the columns"
        )
    _print_scores(y, [list(map(str, labels)) for labels in model.predict(X)])


def _print_scores(y_true: list[list[str]], y_pred: list[list[str]]) -> None:
    n_tokens = sum(map(len, y_true))
    accuracy = token_accuracy_score(y_true, y_pred)
    print(f"{len(y_true):,} sentences, {n_tokens:,} tokens, accuracy {accuracy:.4f}")
    labels = set().union(*y_true, *y_pred)
    if labels - {"O"} and all(map(parse_label, labels)):
        print(f"\n{span_report(y_true, y_pred)}")


def _load_tagger(path: str) -> tuple[BaseEstimator, FileLayout | None]:
    """Give a tagger or a Pipeline, and if `train` made it, the layout of its training file."""
    model, notes = skseq.load(path, return_notes=True)
    model = getattr(model, "model_", None) or model  # the tagger inside a crfsuite.CRF
    last_step = model[-1] if isinstance(model, Pipeline) else model
    if not isinstance(last_step, BaseTagger):
        raise ValueError(f"{path} holds a {type(last_step).__name__}, which is no tagger")
    if not (isinstance(notes, dict) and _LAYOUT_NOTE in notes):
        return model, None
    match notes[_LAYOUT_NOTE]:
        case [str(kind), list(columns), str(label)]:
            if all(isinstance(name, str | None) for name in columns):
                return model, FileLayout(kind, columns, label)
    raise ValueError(f"{path} has a note {_LAYOUT_NOTE!r} that skseq train did not write")


def _check_fitted(model: BaseEstimator, path: str) -> None:
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise ValueError(f"{path} holds a tagger that is not fitted") from None


def _read_labelled(options: argparse.Namespace, trained: FileLayout | None) -> _LabelledFile:
    name, layout, lines = _open_input(options, trained, needs_labels=True)
    X, y, documents = layout.read(list(lines), name)
    if not X:
        raise ValueError(f"{name} has no sentences")
    if layout.kind == "conllu" and set().union(*y) == {"_"}:
        raise ValueError(
            f"{name} has nothing in its {layout.label} column; choose one with --label"
        )
    _check_labels(name, y)
    return _LabelledFile(layout, X, y, documents)


def _check_labels(name: str, y: list[list[str]]) -> None:
    """Catch a header, and typos in the labels of spans, which would pass for further classes."""
    counts = Counter(chain.from_iterable(y))
    first_label = y[0][0]
    if first_label.lower() in _HEADINGS and counts[first_label] == 1:
        raise ValueError(f"{name} starts with a header, whose label is {first_label!r}; remove it")
    typos = [label for label in counts if not parse_label(label)]
    if typos and "O" in counts and sum(counts[label] for label in typos) < 0.02 * counts.total():
        s = next(s for s, labels in enumerate(y, 1) if typos[0] in labels)
        warn(f"{name}, sentence {s}: {typos[0]!r} is not like O or B-PER, so spans are not scored")


def _open_input(
    options: argparse.Namespace, trained: FileLayout | None, needs_labels: bool
) -> tuple[str, FileLayout, Iterator[tuple[int, str]]]:
    """Give the input's name, its layout, and its numbered lines."""
    if options.file == "-":
        name = "standard input"
        lines = read_lines(name, options.encoding, descriptor=0)
    else:
        name = options.file
        lines = read_lines(name, options.encoding)
    head = []  # up to the first token
    for number, line in lines:
        head.append((number, line))
        if fields_of(line):
            break
    layout = _choose_layout(options, name, head, trained, needs_labels)
    return name, layout, chain(head, lines)


def _choose_layout(
    options: argparse.Namespace,
    name: str,
    head: Lines,
    trained: FileLayout | None,
    needs_labels: bool,
) -> FileLayout:
    """Take the layout from the options, or else from the training file's and the first row."""
    is_conllu = name.lower().removesuffix(".gz").endswith(".conllu")
    kind = options.format or ("conllu" if is_conllu else "conll")
    if options.columns:
        names = options.columns.replace(" ", "").split(",")
        columns = [None if column == "_" else column for column in names]
    elif kind == "conll":
        columns = _default_columns(head, name, trained, options.run is _train, needs_labels)
    elif kind == "conllu" and trained:
        columns = list(trained.keys)
    else:
        columns = ["word"]
    default_label = trained.label if trained else "upos"
    layout = FileLayout(kind, columns, options.label or default_label)

    if options.label and kind != "conllu":
        raise ValueError("--label is for CoNLL-U; in other files, place label with --columns")
    if kind == "conllu" and trained and trained.kind != kind and not options.label:
        raise ValueError("the model was not trained on CoNLL-U, so name its column with --label")
    has_repeats = len(set(layout.keys)) < len(layout.keys) or columns.count("label") > 1
    if "word" not in columns or has_repeats:
        raise ValueError(f"--columns must include word, and repeat no name, got {options.columns}")
    if kind == "conll" and needs_labels and "label" not in columns:
        raise ValueError("--columns must say where the label is, as in word,pos,label")
    if kind == "conllu" and layout.label in (*layout.keys, "tree", "id"):
        raise ValueError(f"the label cannot be {layout.label}, which is read or is no tag")
    if trained is None:
        return layout
    missing = set(trained.keys) - set(layout.keys)
    if missing:
        raise ValueError(f"the model needs the column {min(missing)}, which {name} does not give")
    if kind != "conll":
        return layout
    # Skip the columns that the model was not trained on: a tagger of plain words takes no others.
    used = (*trained.keys, "label")
    return layout._replace(columns=[column if column in used else None for column in columns])


def _default_columns(
    head: Lines, name: str, trained: FileLayout | None, is_training: bool, needs_labels: bool
) -> list[str | None]:
    """Name a CoNLL file's columns by its first row: as in training, with or without the label."""
    number, line = head[-1] if head else (0, "")
    fields = fields_of(line)
    width = len(fields)
    is_conllu_comment = re.match(r"# *(newdoc|newpar|(sent_id|text|global\.\w+) *=)", line)
    if is_conllu_comment or (width == 10 and fields[0] == "1"):
        raise ValueError(f"{name} looks like CoNLL-U; pass --format conllu, or else --columns")
    if is_training and width > 2:
        if fields[0] in ("0", "1"):
            raise ValueError(f"{name} may start with a column of numbers; name them with --columns")
        _say(f"reading only the first and last of {width} columns; --columns can name them all")
    if is_training:
        return ["word", *[None] * (width - 2), "label"]

    keys = trained.keys if trained else ["word"]
    candidates: list[list[str | None]] = [[*keys, "label"]]
    if trained and trained.kind == "conll":
        candidates.insert(0, trained.columns)
    if not needs_labels:
        candidates += [[key for key in columns if key != "label"] for columns in candidates]
    for columns in candidates:
        if width in (len(columns), 0):
            return columns
    spellings = [",".join(key or "_" for key in columns) for columns in candidates]
    expected = " or ".join(dict.fromkeys(spellings))
    hint = "" if needs_labels else ", or for a sentence a line pass --format text"
    raise ValueError(
        f"{name}, line {number}: expected the columns {expected}, but found {width}. Name them "
        f"with --columns{hint}"
    )
