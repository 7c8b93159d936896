"""One corpus, written as different programs and people write column files."""

import csv
import io


def rows(X, y):
    for s, (words, labels) in enumerate(zip(X, y, strict=True)):
        for t, (word, label) in enumerate(zip(words, labels, strict=True)):
            yield s, t, word, label


def blocks(line, before=""):
    """Write each token with a function of (s, t, word, label), and a blank line between."""

    def write(X, y):
        lines = [
            ("" if t else "\n" * (s > 0) + before.format(s=s)) + line(s, t, word, label) + "\n"
            for s, t, word, label in rows(X, y)
        ]
        return "".join(lines)

    return write


def table(row, top=(), between=None, **options):
    """Write with the csv module, as pandas and spreadsheets do."""

    def write(X, y):
        text = io.StringIO()
        writer = csv.writer(text, **options)
        writer.writerows(top)
        for s, t, word, label in rows(X, y):
            if s and not t and between is not None:
                writer.writerow(between)
            writer.writerow(row(s, t, word, label))
        return text.getvalue()

    return write


def pair(s, t, word, label):
    return word, label


def kaggle(s, t, word, label):
    return "" if t else f"Sentence: {s + 1}", word, "NN", label


KAGGLE = ["Sentence #", "Word", "POS", "Tag"]

FORMS = {
    "tabs": blocks(lambda s, t, w, y: f"{w}\t{y}"),
    "trailing tabs": blocks(lambda s, t, w, y: f"{w}\t{y}\t"),
    "aligned": blocks(lambda s, t, w, y: w + "\t" * (1 + len(w) % 2) + y),
    "spaces and a tab": blocks(lambda s, t, w, y: f"{w} NN\t{y}"),
    "comments of four fields": blocks(lambda s, t, w, y: f"{w} _ _ {y}", "# id q{s}\ttopic=sea\n"),
    "free comments": blocks(lambda s, t, w, y: f"{w} {y}", "# checked\n#\n## by me, twice\n"),
    "numbered": blocks(lambda s, t, w, y: f"{t + 1}\t{w}\t{y}", "# sent_id = {s}\n"),
    "numbered from 0": blocks(lambda s, t, w, y: f"{t}\t{w}\t{y}"),
    "numbered in floats": table(lambda s, t, w, y: (t + 1.0, w, y)),
    "germeval": blocks(lambda s, t, w, y: f"{t + 1}\t{w}\t{y}\tO", "#\tnews\t[2009]\t\n"),
    "sentence ids": blocks(lambda s, t, w, y: f"s{s}\t{w}\t{y}"),
    "ids and numbers": blocks(lambda s, t, w, y: f"{s + 7} {t + 1} {w} {y}"),
    "labels first": blocks(lambda s, t, w, y: f"{y}\t{w}"),
    "commas": table(pair, between=[]),
    "semicolons": table(pair, between=["", ""], delimiter=";"),
    "quoted tabs": table(pair, between=[], delimiter="\t", quoting=csv.QUOTE_ALL),
    "quoted spaces": table(pair, between=[], delimiter=" ", quoting=csv.QUOTE_ALL),
    "pandas tabs": table(pair, [["token", "ner_tag"]], ["", ""], delimiter="\t"),
    "spaces after commas": table(lambda s, t, w, y: (w, f" {y}"), between=[]),
    "id once": table(kaggle, [KAGGLE]),
    "id once, no header": table(kaggle),
    "id on every row": table(lambda s, t, w, y: kaggle(s, 0, w, y), [KAGGLE]),
    "id on every row, no header": table(lambda s, t, w, y: kaggle(s, 0, w, y)),
    "numbers restart": table(lambda s, t, w, y: (t + 1, w, y)),
    "title": table(kaggle, [["My corpus", "", "", ""], ["exported 2024"], [], KAGGLE]),
    "excel hint": table(pair, [["sep=", ""], ["Word", "Label"]], [], delimiter=";"),
    "header reorders": table(lambda s, t, w, y: (y, w, s), [["labels", "words", "sentence_id"]]),
    "numbered blank rows": table(
        lambda s, t, w, y: (50 * s + t, w, y), [["", "word", "tag"]], [99, "", ""]
    ),
    "unknown header": table(pair, [["Wort", "Etikett"]], [], delimiter=";"),
    "unknown id": table(lambda s, t, w, y: (s, w, y), [["nr", "token", "tag"]]),
    "double spaced": table(
        lambda s, t, w, y: (s, w, y), [["sent", "word", "ner"]], lineterminator="\r\r\n"
    ),
}
