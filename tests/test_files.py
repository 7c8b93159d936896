import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import skseq
from skseq import _files
from skseq._files import replacing
from skseq.io import write_conll

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs flock")

# It runs the module alone, which is quicker than importing the package.
WRITER = """
import runpy, sys
with runpy.run_path(sys.argv[1])["replacing"](sys.argv[2]) as file:
    file.write(b"theirs")
    print(flush=True)
    sys.stdin.read()
"""


def start_writing(path):
    """Give a process that is in the middle of writing, and goes on when its input ends."""
    command = [sys.executable, "-c", WRITER, _files.__file__, path]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


def kill_while_writing(path):
    with start_writing(path) as process:
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    "save",
    [
        lambda path: skseq.save(skseq.CRF(), path),
        lambda path: skseq.Corpus.from_dicts([[{"a": 1}]]).save(path),
        lambda path: write_conll(path, [["a"]], [["O"]]),
    ],
    ids=["model", "corpus", "text"],
)
def test_a_save_clears_its_own_leftovers_and_nothing_else(tmp_path, save):
    kill_while_writing(tmp_path / "other")
    (tmp_path / ".0123456789abcdef.tmp").write_text("a user's")
    others = set(os.listdir(tmp_path))
    for _ in range(2):
        kill_while_writing(tmp_path / "mine")
        assert len(os.listdir(tmp_path)) == len(others) + 1
    save(tmp_path / "mine")
    assert set(os.listdir(tmp_path)) == others | {"mine"}


def test_the_file_of_a_live_writer_stays(tmp_path):
    path = tmp_path / ("long" * 60)
    with start_writing(path) as process, replacing(path) as file:
        file.write(b"ours")
    assert process.returncode == 0
    assert [item.read_bytes() for item in tmp_path.iterdir()] == [b"theirs"]


def test_many_writers_at_once(tmp_path):
    def write(k):
        with replacing(tmp_path / "file") as file:
            file.write(bytes([k]) * 100)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(200)))
    (contents,) = (item.read_bytes() for item in tmp_path.iterdir())
    assert contents == contents[:1] * 100
