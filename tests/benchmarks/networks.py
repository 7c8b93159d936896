"""Check and time inference on networks, against pyAgrum and the UAI 2014 answers."""

import csv
import gzip
import statistics
import tempfile
from copy import deepcopy
from pathlib import Path

import numpy as np
import pyagrum
from common import DATA, row, seconds, table

from skseq.graph import TooLargeError
from skseq.io import read_evidence, read_network

TIMED = ["alarm", "hepar2", "andes", "pigs", "pathfinder", "barley", "diabetes", "munin2"]
ENGINES = pyagrum.LazyPropagation, pyagrum.ShaferShenoyInference


def both(name):
    path = DATA / f"bnlearn/{name}.bif.gz"
    network = read_network(path)
    peer = pyagrum.BayesNet()  # by its API, since its reader refuses some of these files
    for variable, states in network.states_.items():
        peer.add(pyagrum.LabelizedVariable(variable, "", list(states)))
    for factor in network.factors_:
        *parents, child = factor.variables
        for parent in reversed(parents):
            peer.addArc(parent, child)
        peer.cpt(child).fillWith(factor.values.ravel().tolist())
    with tempfile.TemporaryDirectory() as folder:
        (plain := Path(folder, "net.bif")).write_bytes(gzip.decompress(path.read_bytes()))
        try:
            return network, pyagrum.loadBN(str(plain))
        except pyagrum.GumException:
            return network, peer


def posteriors(engine, peer, evidence):
    engine.setEvidence(evidence)
    engine.makeInference()
    return {name: engine.posterior(name) for name in peer.names()}


def evidence_for(network, n_sets, share=0.1):
    random = np.random.default_rng(0)
    rows = network.sample(n_sets, random_state=0)
    return [{v: state for v, state in row.items() if random.random() < share} for row in rows]


def timed(name):
    network, peer = both(name)
    sets = evidence_for(network, 5)
    fresh = [deepcopy(network) for _ in range(5)]  # a copy has no tree yet
    ours = [statistics.median(seconds(copy.marginals) for copy in fresh)]
    ours.append(statistics.mean(seconds(fresh[0].marginals, evidence) for evidence in sets))
    theirs = []
    for kind in ENGINES:
        firsts = [seconds(lambda kind=kind: posteriors(kind(peer), peer, {}))]
        while len(firsts) < 5 and sum(firsts) < 1:
            firsts.append(seconds(lambda kind=kind: posteriors(kind(peer), peer, {})))
        posteriors(engine := kind(peer), peer, sets[-1])
        again = statistics.mean(seconds(posteriors, engine, peer, evidence) for evidence in sets)
        theirs.append((statistics.median(firsts), again))
    pairs = list(zip(np.min(theirs, axis=0), ours, strict=True))
    row(name, *(f"{a * 1e3:.4g} ms, {b * 1e3:.3g} ms: {a / b:.1f}x" for a, b in pairs))
    return [a / b for a, b in pairs]


def many_rows():
    network, peer = both("alarm")
    rows = evidence_for(network, 10_000, share=0.7)

    def loop(engine):
        for evidence in rows:
            engine.setEvidence(evidence)
            engine.makeInference()
            [engine.posterior(v) for v in names if v not in evidence]

    names, ours = (
        network.variables_,
        statistics.median(seconds(network.predict_proba, rows) for _ in range(3)),
    )
    theirs = min(seconds(loop, kind(peer)) for kind in ENGINES)
    row("10,000 rows of alarm", f"{theirs:.1f} s, {ours:.2f} s: {theirs / ours:.0f}x", "")


def flat(marginals):
    return np.array([p for own in marginals.values() for p in own.values()])


def report(name, network, evidence, expected, log10_z=None):
    beliefs = network.belief_propagation(evidence, max_iter=300)
    try:
        exact = flat(network.marginals(evidence))
        errors = [] if expected is None else [np.abs(exact - expected).max()]
        errors += (
            [abs(network.log_partition(evidence) / np.log(10) - float(log10_z))] if log10_z else []
        )
        verdict = ", ".join(f"{error:.0e}" for error in errors) or "no reference"
    except TooLargeError:
        exact, verdict = expected, "refused"
    loopy = np.abs(flat(beliefs.marginals) - exact)
    row(
        name,
        verdict,
        f"{loopy.mean():.3f}, {loopy.max():.2f}",
        "yes" if beliefs.converged else "no",
    )


def accuracy():
    table(
        "network", "exact: error of marginals, of log10 Z", "BP: mean error, largest", "converged"
    )
    for path in sorted(DATA.glob("bnlearn/*.gz")):
        network, peer = both(name := path.name.partition(".")[0])
        found = posteriors(
            pyagrum.LazyPropagation(peer),
            peer,
            evidence := evidence_for(network, 1, 0.3 if name in ("link", "munin1") else 0.1)[0],
        )
        report(name, network, evidence, np.hstack([found[v].tolist() for v in network.variables_]))
    with open(DATA / "uai2014/INDEX.tsv") as file:
        for facts in csv.DictReader(file, delimiter="\t"):
            stem = DATA / "uai2014" / facts["instance"]
            network, evidence = read_network(f"{stem}.uai.gz"), read_evidence(f"{stem}.uai.evid")
            numbers = np.array(Path(f"{stem}.uai.MAR").read_text().split()[2:], float)
            counts = np.cumsum([0] + [len(own) + 1 for own in network.states_.values()])[:-1]
            report(
                stem.name, network, evidence, np.delete(numbers, counts), facts["log10Z_recomputed"]
            )


if __name__ == "__main__":
    pyagrum.setNumberOfThreads(1)
    both("asia")[0].predict_proba([{}])
    table("network", "just read: peer, skseq", "new evidence: peer, skseq")
    ratios = zip(*map(timed, TIMED), strict=True)
    row("geometric mean", *(f"{statistics.geometric_mean(own):.1f}x" for own in ratios))
    many_rows()
    accuracy()
