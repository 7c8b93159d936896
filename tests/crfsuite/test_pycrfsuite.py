import importlib
import sys

import pytest

from skseq import crfsuite
from skseq.datasets import load_sample

WORDS, Y = load_sample()
X = [
    [{"w": w, "is": {"title": w.istitle()}, "n": len(w) // 4, "ends": [w[-1]]} for w in own]
    for own in WORDS
]
CONVERGED = {"c2": "0.5", "delta": 1e-12, "epsilon": 1e-9, "feature.possible_transitions": True}


@pytest.fixture(scope="module")
def peer():
    return pytest.importorskip("pycrfsuite")


def filled(trainer):
    for s, (xseq, yseq) in enumerate(zip(X, Y, strict=True)):
        trainer.append(xseq, yseq, s % 4)
    return trainer


@pytest.fixture(scope="module")
def trained(peer, tmp_path_factory):
    results = []
    for library in (crfsuite, peer):
        path = tmp_path_factory.mktemp("models") / "model"
        trainer = filled(library.Trainer(params=CONVERGED, verbose=False))
        trainer.train(str(path), holdout=3)
        results.append((path, trainer.logparser))
    return results


@pytest.mark.parametrize("name", ["BaseTrainer", "Trainer", "Tagger", "ItemSequence"])
def test_it_has_all_the_peers_methods(peer, name):
    public = {method for method in dir(getattr(peer, name)) if method[0] != "_"}
    assert public - {"verbose"} <= set(dir(getattr(crfsuite, name)))


@pytest.mark.parametrize("algorithm", ["lbfgs", "l2sgd", "ap", "PA", "arow"])
def test_parameters(peer, algorithm):
    ours, theirs = crfsuite.Trainer(algorithm), peer.Trainer(algorithm)
    for trainer in (ours, theirs):
        trainer.set_params({"feature.minfreq": "2", "feature.possible_states": "0"})
        if algorithm == "l2sgd":
            trainer.set("delta", 0.01)  # its default differs
        for mistake in (trainer.get, trainer.help, lambda name, own=trainer: own.set(name, 1)):
            with pytest.raises(ValueError, match="Parameter not found: c3"):
                mistake("c3")
    assert repr(ours.get_params()) == repr(theirs.get_params())


def test_training_gives_the_peers_model_and_holdout_scores(peer, trained):
    (our_path, our_log), (their_path, their_log) = trained
    ours, theirs = our_log.last_iteration, their_log.last_iteration
    assert ours["loss"] == pytest.approx(theirs["loss"])
    assert our_log.featgen_num_features == their_log.featgen_num_features
    for key in ("item_accuracy", "instance_accuracy", "active_features"):
        assert ours[key] == theirs[key]
    assert ours["scores"]["O"] == pytest.approx(theirs["scores"]["O"], abs=1e-4)
    with peer.Tagger().open(str(our_path)) as a, peer.Tagger().open(str(their_path)) as b:
        assert a.info().state_features == pytest.approx(b.info().state_features, abs=1e-3)


@pytest.mark.parametrize("writer", [0, 1], ids=["our file", "their file"])
def test_both_taggers_agree(peer, trained, writer, tmp_path):
    path, _ = trained[writer]
    data = path.read_bytes()
    with crfsuite.Tagger().open_inmemory(data) as ours, peer.Tagger().open(str(path)) as theirs:
        assert (ours.labels(), ours.tag()) == (theirs.labels(), [])
        for xseq, yseq in zip(X[:40], Y, strict=False):
            assert ours.tag(crfsuite.ItemSequence(xseq)) == theirs.tag(xseq) == ours.tag()
            assert ours.probability(yseq) == pytest.approx(theirs.probability(yseq))
            assert ours.marginal("O", 1) == pytest.approx(theirs.marginal("O", 1))
        for name, value in vars(theirs.info()).items():
            assert getattr(ours.info(), name) == pytest.approx(value, abs=1e-6)
        ours.dump(tmp_path / "ours")
        theirs.dump(str(tmp_path / "theirs"))
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()


@pytest.mark.parametrize("is_ours", [True, False])
def test_the_taggers_errors(peer, trained, is_ours, tmp_path):
    tagger = (crfsuite if is_ours else peer).Tagger()
    with pytest.raises(FileNotFoundError):
        tagger.open(str(tmp_path / "absent"))
    with pytest.raises(ValueError, match="model"):
        tagger.open_inmemory(b"text")
    with tagger.open(str(trained[0][0])):
        tagger.set([{}])
        with pytest.raises(RuntimeError, match="Z"):
            tagger.probability("Z")
        with pytest.raises(RuntimeError, match="Z"):
            tagger.marginal("Z", 0)
        with pytest.raises(ValueError, match="out of range"):
            tagger.marginal("O", 1)
    for query in (
        tagger.labels,
        tagger.tag,
        lambda: tagger.set([]),
        lambda: tagger.probability([]),
    ):
        with pytest.raises(ValueError, match="not opened"):
            query()
    for query in (tagger.info, tagger.dump):
        with pytest.raises(RuntimeError, match="closed"):
            query()


def test_item_sequences(peer):
    tokens = [["a", "b:2"], {}, {b"w": b"x", "p": {"q": "é", "f": False, "s": {"u"}}, "n": -2}]
    ours, theirs = crfsuite.ItemSequence(iter(tokens)), peer.ItemSequence(tokens)
    assert (ours.items(), len(ours), repr(ours)) == (theirs.items(), 3, repr(theirs))
    assert crfsuite.ItemSequence([["a", "a"]]).items() == [{"a": 2}]
    assert crfsuite.ItemSequence([]).items() == []


def test_callbacks_come_in_the_peers_order_with_a_log_that_it_can_parse(peer, tmp_path, capsys):
    def run(library):
        events = []
        names = [name for name in dir(peer.Trainer) if name.startswith("on_")]
        callbacks = {name: lambda *_, name=name: events.append(name) for name in names}
        trainer = type("Listener", (library.Trainer,), callbacks)(params={"max_iterations": 3})
        filled(trainer).train(str(tmp_path / "model"), 0)
        return list(dict.fromkeys(events)), events.count("on_iteration")

    assert run(crfsuite) == run(peer)
    trainer = filled(crfsuite.Trainer(params={"max_iterations": 3}))
    trainer.train("", 0)
    assert capsys.readouterr().out == "".join(trainer.logparser.log)
    parser = peer._logparser.TrainLogParser()
    for line in ["\n", *trainer.logparser.log]:
        parser.feed(line)
    for key in ("num", "loss", "item_accuracy", "avg_f1"):
        expected = trainer.logparser.last_iteration[key]
        assert parser.last_iteration[key] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("algorithm", ["lbfgs", "l2sgd", "ap", "pa", "arow"])
def test_the_trainer_fits_what_the_estimator_does(algorithm, tmp_path):
    trainer = crfsuite.Trainer(algorithm, {"max_iterations": 3}, verbose=False)
    filled(filled(trainer)).train(tmp_path / "model")
    crf = crfsuite.CRF(algorithm, max_iterations=3, trainer_cls=crfsuite.Trainer)
    crf.fit(X * 2, [*Y, *Y])
    with crfsuite.Tagger().open(tmp_path / "model") as tagger:
        assert tagger.info().state_features == pytest.approx(crf.state_features_)


def test_the_trainer_copies_its_data_and_refuses_mistakes(tmp_path):
    trainer, token = crfsuite.Trainer(verbose=False), {"w": "a"}
    trainer.append([token, {"w": "b"}], "AB")
    token["w"] = "changed"
    for xseq, yseq, error, message in [
        ([{}], "AB", ValueError, "differ"),
        ([{}], [1], TypeError, "expected a string"),
        ([{"n": float("nan")}], "A", ValueError, "NaN"),
        ([{"v": [1.0, 2.0]}], "A", TypeError, "vector"),
    ]:
        with pytest.raises(error, match=message):
            trainer.append(xseq, yseq)
    with pytest.raises(ValueError, match="c2 must be a finite number"):
        trainer.set("c2", "much")
    trainer.train(tmp_path / "model")
    trainer.clear()
    with pytest.raises(ValueError, match="nothing to train on"):
        trainer.train(tmp_path / "model")
    assert crfsuite.read_model(tmp_path / "model").feature_names_.tolist() == ["w:a", "w:b"]


@pytest.mark.parametrize(
    ("package", "texts"),
    [
        ("usaddress", ["123 Main St. Suite 100 Chicago, IL", "PO Box 7, Nome AK 99762", ""]),
        ("probablepeople", ['Mr George "Gob" Bluth II', "Sitwell Housing Inc", "Ann & Bo Li"]),
    ],
)
def test_packages_that_ship_a_model(peer, monkeypatch, package, texts):
    module = pytest.importorskip(package)
    expected = [importlib.reload(module).parse(text) for text in texts]
    monkeypatch.setitem(sys.modules, "pycrfsuite", crfsuite)
    assert isinstance(importlib.reload(module).TAGGER, crfsuite.Tagger)
    assert [module.parse(text) for text in texts] == expected
