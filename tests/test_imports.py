"""Names are imported when first used, and every tool still sees them."""

import ast
import importlib
import inspect
import subprocess
import sys

import pytest

import skseq

LAZY_PACKAGES = ["skseq", "skseq.io", "skseq.metrics", "skseq.tagging"]


def modules_after(program):
    code = f"{program}\nimport sys\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_importing_the_package_imports_no_dependency():
    assert not modules_after("import skseq") & {"numpy", "numba", "scipy", "sklearn"}


@pytest.mark.parametrize("name", LAZY_PACKAGES)
def test_programs_and_type_checkers_see_the_same_objects(name):
    package = importlib.import_module(name)
    tree = ast.parse(inspect.getsource(package))
    (for_checkers,) = (node for node in tree.body if isinstance(node, ast.If))
    declared = set()
    for statement in for_checkers.body:
        for alias in statement.names:
            home = __import__(statement.module, fromlist=[alias.name])
            assert getattr(package, alias.name) is getattr(home, alias.name)
            declared.add(alias.name)
    assert set(package.__all__) <= declared <= set(dir(package))


def test_a_star_import_leaves_the_standard_io_alone():
    namespace = {}
    exec("import io\nfrom skseq import *", namespace)
    assert namespace["io"].__name__ == "io"
    assert namespace["CRF"] is skseq.CRF
    assert skseq.io.load is skseq.load


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="'skseq' has no attribute 'CFR'"):
        skseq.CFR  # noqa: B018


def test_loading_a_tagger_imports_no_other_family(tmp_path):
    model = skseq.make_pipeline(skseq.TokenFeatures(), skseq.CRF()).fit([["a", "b"]], [["X", "Y"]])
    skseq.save(model, path := str(tmp_path / "model"))
    modules = modules_after(f"import skseq\nskseq.load({path!r}).predict([['a']])")
    assert "skseq.tagging" in modules
    unused = {"networkx", "sklearn.metrics", "skseq.emissions", "skseq.graph", "skseq.hmm"}
    assert not modules & unused
