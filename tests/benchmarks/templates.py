"""Time TemplateFeatures and CharacterFeatures against TokenFeatures, on CoNLL-2000."""

from functools import partial

from common import DATA, race, row, table

from skseq import CharacterFeatures, TemplateFeatures, TokenFeatures
from skseq.io import read_conll

if __name__ == "__main__":
    X, _ = read_conll(DATA / "conll2000/train.txt.gz", columns=("word", "pos", "label"))
    texts = [" ".join(token["word"] for token in tokens) for tokens in X]
    folder = DATA / "formats/templates"
    cases = {
        "CRF++'s chunking template": (TemplateFeatures(folder / "crfpp_chunking.template"), X),
        "Wapiti's chunking template": (TemplateFeatures(folder / "wapiti_chpattern.txt"), X),
        "`CharacterFeatures`": (CharacterFeatures(), texts),
    }
    baseline = partial(TokenFeatures().transform, X)
    n_baseline = len(baseline().ids)
    table("features", "for each token", "seconds", "`TokenFeatures`", "time per feature, relative")
    for name, (features, sequences) in cases.items():
        corpus = features.fit_transform(sequences)
        taken, baseline_taken = race(partial(features.transform, sequences), baseline)
        ratio = (taken / len(corpus.ids)) / (baseline_taken / n_baseline)
        n_each = len(corpus.ids) // corpus.n_tokens
        row(name, n_each, f"{taken:.2f}", f"{baseline_taken:.2f}", f"{ratio:.2f}")
