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
from typing import Any, NoReturn

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.pipeline import Pipeline

import skseq
from skseq._calls import warn
from skseq._files import read_lines
from skseq._validation import check_number
from skseq.io._stream import FileForm, Lines, batches, fields_of
from skseq.metrics import span_report, token_accuracy_score
from skseq.spans import parse_label
from skseq.tagging import BaseTagger

_LINEAR = {"crf": skseq.CRF, "memm": skseq.MEMM, "perceptron": skseq.StructuredPerceptron}

_BATCH_LINES = 5_000
_HEADINGS = ("label", "labels", "tag", "tags", "ner", "pos", "chunk", "class")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    options, rest = (parser := _parser()).parse_known_args(arguments)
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
    except (ImportError, LookupError, MemoryError, TypeError, ValueError) as error:
        _say(re.sub(r"encoding='([\w-]+)'", r"--encoding \1", str(error) or repr(error)))
        return 1
    return 0


def _say(message: str) -> None:
    print("skseq:", *message.split(), file=sys.stderr)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="skseq", description="Train, apply and score taggers on CoNLL files.")
    parser.add_argument("--version", action="version", version=f"skseq {skseq.__version__}")
    commands = parser.add_subparsers(required=True, metavar="{train,tag,eval}")

    train = commands.add_parser("train", help="train a tagger, and save it")
    train.add_argument("file", help="labelled sentences; - is standard input")
    train.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    train.add_argument("-t", "--tagger", choices=[*_LINEAR, "hmm", "neural"], default="crf")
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
        command.add_argument(
            "-f",
            "--format",
            choices=["conll", "conllu", *["text"] * (command is tag)],
            help="conll, unless the name ends in .conllu"
            + "; text is a sentence a line" * (command is tag),
        )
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
    model, output = _new_model(options), Path(options.output)
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise ValueError(f"cannot write {output}: it must be a file in a folder that exists")
    if output.is_file() and output.stat().st_size:
        with output.open("rb") as file:
            if b"model.json" not in file.read(40):
                raise ValueError(f"the model would replace the data in {output}; remove it first")
    form, X, y, groups = _labelled(options, None)
    if options.cv is not None:
        check_number("--cv", options.cv, 2, integer=True, at_most=len(X))
        by_document = len(set(groups)) >= max(options.cv, 2)
        folds = GroupKFold(options.cv) if by_document else KFold(options.cv)
        _report(y, cross_val_predict(model, X, y, cv=folds, groups=groups if by_document else None))
    skseq.save(model.fit(X, y), output, {"file form": list(form)})


def _new_model(options: argparse.Namespace) -> Pipeline:
    if options.tagger == "neural":
        from skseq.neural import NeuralTagger

        steps: list[Any] = [("tagger", NeuralTagger())]
    elif options.tagger == "hmm":
        steps = [("tagger", skseq.HMMTagger())]
    else:
        steps = [("features", skseq.TokenFeatures()), ("tagger", _LINEAR[options.tagger]())]
    model = Pipeline(steps).set_params(tagger__verbose=options.progress, tagger__random_state=0)
    known = {name.removeprefix("tagger__"): name for name in model.get_params() if "__" in name}
    for setting in options.param:
        name, equals, text = setting.partition("=")
        if name not in known or not equals:
            raise ValueError(
                f"-p takes NAME=VALUE, got {setting!r}. The names are {', '.join(known)}"
            )
        try:
            value = ast.literal_eval(text.title() if text in ("true", "false", "none") else text)
        except (SyntaxError, ValueError):
            value = text
        model.set_params(**{known[name]: value})
    return model


def _tag(options: argparse.Namespace) -> None:
    model, trained = _load(options.model)
    # A pipe may wait for each answer before it sends more.
    size = 1 if options.file == "-" and not os.path.isfile("/dev/stdin") else _BATCH_LINES
    name, form, groups = _open(options, trained, size, needs_labels=False)
    for lines in groups:
        X = form.read(lines, name)[0]
        labels = list(chain.from_iterable(model.predict(X))) if X else []
        columns = [list(map(str, labels))]
        if options.probabilities and X:
            places = np.searchsorted(model.classes_, np.array(labels, model.classes_.dtype))
            chances = np.vstack(model.predict_proba(X))[np.arange(len(labels)), places]
            columns.append([f"{own:.4f}" for own in chances])
        answers = map(list, zip(*columns, strict=True))
        print("".join(f"{line}\n" for line in form.labelled(lines, answers)), end="", flush=True)


def _eval(options: argparse.Namespace) -> None:
    model, trained = _load(options.model)
    _, X, y, _ = _labelled(options, trained)
    if set().union(*y).isdisjoint(map(str, model.classes_)):
        raise ValueError(
            f"the model knows none of the file's labels, such as {y[0][0]!r}; check the columns"
        )
    _report(y, [list(map(str, own)) for own in model.predict(X)])


def _report(y: Any, found: Any) -> None:
    n_tokens, labels = sum(map(len, y)), set().union(*y, *found)
    print(
        f"{len(y):,} sentences, {n_tokens:,} tokens, accuracy {token_accuracy_score(y, found):.4f}"
    )
    if labels - {"O"} and all(map(parse_label, labels)):
        print(f"\n{span_report(y, found)}")


def _load(path: str) -> tuple[Any, FileForm | None]:
    """Give a tagger, and if `train` made it the form of its training file."""
    model, notes = skseq.load(path, return_notes=True)
    model = getattr(model, "model_", None) or model
    if not isinstance(last := model[-1] if isinstance(model, Pipeline) else model, BaseTagger):
        raise ValueError(f"{path} holds a {type(last).__name__}, which is no tagger")
    has_form = isinstance(notes, dict) and "file form" in notes
    return model, FileForm(*notes["file form"]) if has_form else None


def _labelled(options: argparse.Namespace, trained: FileForm | None) -> tuple[Any, ...]:
    name, form, groups = _open(options, trained, _BATCH_LINES, needs_labels=True)
    X, y, documents = form.read(list(chain.from_iterable(groups)), name)
    if not X:
        raise ValueError(f"{name} has no sentences")
    if form.kind == "conllu" and set().union(*y) == {"_"}:
        raise ValueError(f"{name} has nothing in its {form.label} column; choose one with --label")
    _check_labels(name, y)
    return form, X, y, documents


def _check_labels(name: str, y: list[list[str]]) -> None:
    """Catch a header, and slips in the labels of spans, which would pass for further classes."""
    counts = Counter(chain.from_iterable(y))
    if y[0][0].lower() in _HEADINGS and counts[y[0][0]] == 1:
        raise ValueError(f"{name} starts with a header, whose label is {y[0][0]!r}; remove it")
    odd = [label for label in counts if not parse_label(label)]
    if odd and "O" in counts and sum(map(counts.__getitem__, odd)) < 0.02 * counts.total():
        s = next(s for s, own in enumerate(y, 1) if odd[0] in own)
        warn(f"{name}, sentence {s}: {odd[0]!r} is not like O or B-PER, so spans are not scored")


def _open(
    options: argparse.Namespace, trained: FileForm | None, size: int, needs_labels: bool
) -> tuple[str, FileForm, Iterator[Lines]]:
    """Give the input's name, its form, and its lines in batches."""
    name, descriptor = ("standard input", 0) if options.file == "-" else (options.file, None)
    is_conllu = name.lower().removesuffix(".gz").endswith(".conllu")
    lines, head = read_lines(name, options.encoding, descriptor), []
    for number, line in lines:
        head.append((number, line))
        if fields_of(line):
            break
    kind = options.format or ("conllu" if is_conllu else "conll")
    names = options.columns and [
        None if own == "_" else own for own in options.columns.replace(" ", "").split(",")
    ]
    if kind != "conll":
        names = names or (trained.keys if trained and kind == "conllu" else ["word"])
    elif not names:
        names = _usual_columns(head, name, trained, options.run is _train, needs_labels)
    if options.label and kind != "conllu":
        raise ValueError("--label is for CoNLL-U; in other files, place label with --columns")
    if kind == "conllu" and trained and trained.kind != kind and not options.label:
        raise ValueError("the model was not trained on CoNLL-U, so name its column with --label")
    form = FileForm(kind, names, options.label or (trained.label if trained else "upos"))
    if "word" not in names or len(set(form.keys)) < len(form.keys) or names.count("label") > 1:
        raise ValueError(f"--columns must include word, and repeat no name, got {options.columns}")
    if kind == "conll" and needs_labels and "label" not in names:
        raise ValueError("--columns must say where the label is, as in word,pos,label")
    if kind == "conllu" and form.label in (*form.keys, "tree", "id"):
        raise ValueError(f"the label cannot be {form.label}, which is read or is no tag")
    if trained and (lacking := set(trained.keys) - set(form.keys)):
        raise ValueError(f"the model needs the column {min(lacking)}, which {name} does not give")
    if trained and kind == "conll":  # a tagger of words takes no others
        form = form._replace(
            columns=[own if own in (*trained.keys, "label") else None for own in names]
        )
    return name, form, batches(chain(head, lines), size, kind == "text")


def _usual_columns(
    head: Lines, name: str, trained: FileForm | None, is_training: bool, needs_labels: bool
) -> list[Any]:
    """Name a CoNLL file's columns by its first row: as in training, with or without the label."""
    number, line = head[-1] if head else (0, "")
    width = len(fields := fields_of(line))
    if re.match(r"# *(newdoc|newpar|(sent_id|text|global\.\w+) *=)", line) or (
        width == 10 and fields[0] == "1"
    ):
        raise ValueError(f"{name} looks like CoNLL-U; pass --format conllu, or else --columns")
    if is_training and width > 2:
        if fields[0] in ("0", "1"):
            raise ValueError(f"{name} may start with a column of numbers; name them with --columns")
        _say(f"reading only the first and last of {width} columns; --columns can name them all")
    if is_training:
        return ["word", *[None] * (width - 2), "label"]
    keys = trained.keys if trained else ["word"]
    forms = [trained.columns] if trained and trained.kind == "conll" else []
    forms += [[*keys, "label"]]
    forms += [] if needs_labels else [[own for own in form if own != "label"] for form in forms]
    for form in forms:
        if width in (len(form), 0):
            return form
    expected = " or ".join(dict.fromkeys(",".join(own or "_" for own in form) for form in forms))
    hint = "" if needs_labels else ", or for a sentence a line pass --format text"
    raise ValueError(
        f"{name}, line {number}: expected the columns {expected}, but found {width}. Name them "
        f"with --columns{hint}"
    )
