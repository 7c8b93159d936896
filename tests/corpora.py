"""Readers for the public data sets that have formats of their own."""

import gzip
import re
import tarfile


def cranfield(data):
    """Documents by id, queries, and each query's grades, turned round so that higher is better."""

    def records(name):
        text = gzip.decompress((data / "cranfield" / name).read_bytes()).decode()
        parts = re.split(r"^\.I (\d+)\s*$", text, flags=re.MULTILINE)[1:]
        # The abstract repeats the title, and the authors and the journal are left out.
        bodies = (re.split(r"^\.W\s*$", own, maxsplit=1, flags=re.MULTILINE) for own in parts[1::2])
        return {int(key): body[1] for key, body in zip(parts[::2], bodies, strict=True)}

    queries = list(records("cran.qry.gz").values())
    grades = [{} for _ in queries]
    for line in gzip.decompress((data / "cranfield/cranqrel.gz").read_bytes()).splitlines():
        query, document, grade = map(int, line.split())
        grades[query - 1][document] = 5 - grade if grade > 0 else 0
    return records("cran.all.1400.gz"), queries, grades


def bbc(data):
    """Distinct articles as sentences, without headlines, and marks on those in the summary."""
    with tarfile.open(data / "bbc_news_summary/bbc_news_summary.tar.gz") as archive:
        files = {m.name: archive.extractfile(m).read() for m in archive if m.isfile()}
    found = {}
    for name in sorted(name for name in files if "News Articles" in name):
        article, summary = (
            files[own].decode(errors="replace")
            for own in (name, name.replace("News Articles", "Summaries"))
        )
        body = article.strip().partition("\n")[2].strip()
        sentences = [s.strip() for s in re.split(r"(?:(?<=[.!?])|(?<=[.!?]\"))\s+|\n+", body)]
        found.setdefault(
            " ".join(body.split()), (sentences, [int(s in summary) for s in sentences])
        )
    return tuple(map(list, zip(*found.values(), strict=True)))


def first_sentences(marks):
    """The baseline that keeps as many sentences as each of these summaries does."""
    return [sorted(own, reverse=True) for own in marks]
