"""What the command prints, other than labels."""

import re
import sys

from skseq.metrics import span_report, token_accuracy_score
from skseq.spans import parse_label


def say(message: str) -> None:
    """Write a message to standard error, as one line."""
    print("skseq:", *message.split(), file=sys.stderr)


def in_terms_of_options(message: str) -> str:
    """Reword the library's advice, which names arguments that here are options."""

    def columns_option(match: re.Match[str]) -> str:
        names = re.findall(r"'([^']*)'|None", match[1])
        return "--columns " + ",".join(name or "_" for name in names)

    message = re.sub(r"columns=\(([^)]*)\)", columns_option, message)
    message = re.sub(r"encoding='([\w-]+)'", r"--encoding \1", message)
    for argument, option in (
        ("separator=", "--separator "),
        ("use read_conllu, or pass columns", "pass --format conllu, or else --columns"),
        ("use read_conllu", "pass --format conllu"),
        ("with constraints=None", "with -p constraints=none"),
    ):
        message = message.replace(argument, option)
    return message


def print_scores(y_true: list[list[str]], y_pred: list[list[str]]) -> None:
    """Print the token accuracy, and the scores of spans or why there are none."""
    n_tokens = sum(map(len, y_true))
    accuracy = token_accuracy_score(y_true, y_pred)
    print(f"{len(y_true):,} sentences, {n_tokens:,} tokens, accuracy {accuracy:.4f}")
    labels = set().union(*y_true, *y_pred)
    if labels - {"O"} and all(map(parse_label, labels)):
        print(f"\n{span_report(y_true, y_pred)}")
        return
    others = sorted(label for label in labels if not parse_label(label))
    reason = f"{others[0]!r} is not a label such as B-PER or O" if others else "no label is in one"
    say(f"no span scores, since {reason}")
