"""Time the small jobs, in which fixed costs matter: little corpora and short sequences."""

import gzip
import statistics
import string
from functools import partial
from xml.etree import ElementTree

from common import DATA, ours, peer, race, row, seconds, table, warm_up, without_false, workloads
from fit import PeerRun


def word_features(word):
    """Describe a word by strings, bools and a string or False, as address parsers do."""
    clean = word.strip(string.punctuation).lower()
    digits = "all" if clean.isdigit() else "some" if any(map(str.isdigit, clean)) else "none"
    return {
        "abbrev": word.endswith("."),
        "digits": digits,
        "word": False if clean.isdigit() else clean,
        "trailing.zeros": clean[len(clean.rstrip("0")) :] if clean.isdigit() else False,
        "length": f"{digits}:{len(clean)}",
        "endsinpunc": word[-1] if word[-1] in string.punctuation else False,
        "directional": clean in ("n", "s", "e", "w", "north", "south", "east", "west"),
        "street_name": clean in ("st", "street", "ave", "avenue", "rd", "road", "dr", "blvd"),
        "has.vowels": bool(set(clean[1:]) & set("aeiou")),
    }


def addresses(name):
    """Give tokens that hold their neighbours' dicts under "previous" and "next", and labels."""
    with gzip.open(DATA / "usaddress" / name) as file:
        records = [record for record in ElementTree.parse(file).getroot() if len(record)]
    X = []
    for record in records:
        own = [word_features(token.text or "?") for token in record]
        own[0]["address.start"] = own[-1]["address.end"] = True
        X.append([dict(features) for features in own])
        for t in range(1, len(own)):
            X[-1][t]["previous"], X[-1][t - 1]["next"] = own[t - 1].copy(), own[t].copy()
    return X, [[token.tag for token in record] for record in records]


def report(measure, theirs, mine, unit):
    scale = {"ms": 1e3, "µs": 1e6}[unit]
    row(measure, *(f"{x * scale:.3g} {unit}" for x in (theirs, mine)), f"{theirs / mine:.1f}x")


def one_at_a_time(model, rival, X):
    times = [(seconds(rival.predict_single, x), seconds(model.predict, [x])) for x in X * 3]
    return map(statistics.median, zip(*times, strict=True))


if __name__ == "__main__":
    warm_up()
    table("job", "peer", "skseq", "ratio")
    X, y = workloads.load("ner")
    X = without_false(X)
    for n in (50, 500):
        model, times = ours().fit(X[:n], y[:n]), []
        for _ in range(7):
            theirs = PeerRun(X[:n], y[:n]).time_to(model.loss_curve_[-1])
            times.append((theirs, seconds(model.fit, X[:n], y[:n])))
        report(
            f"fit of {n} sentences of ner", *map(statistics.median, zip(*times, strict=True)), "ms"
        )

    model, rival = ours().fit(X, y), peer(max_iterations=3).fit(X, y)
    short = [x[:7] for x in without_false(workloads.load("ner", test=True)[0]) if len(x) >= 7]
    report("one sequence of seven flat dicts", *one_at_a_time(model, rival, short), "µs")

    train, (X, _) = addresses("train_labeled.xml.gz"), addresses("us50_test_tagged.xml.gz")
    model, rival = ours().fit(*train), peer(max_iterations=3).fit(*train)
    batch = race(partial(rival.predict, X), partial(model.predict, X), 15)
    report(f"nested dicts, {len(X)} addresses", *batch, "ms")
    report("nested dicts, one address", *one_at_a_time(model, rival, X), "µs")
