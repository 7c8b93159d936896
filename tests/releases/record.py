"""Save each case's model and answers: ``python -m tests.releases.record FOLDER [PREFIX...]``."""

import json
import sys
from functools import partial
from pathlib import Path

import skseq
from tests.releases.answers import answers, answers_after_training, quietly
from tests.releases.cases import CASES


def record(name, folder):
    """Write NAME.skseq, and NAME.json. Training continues from the loaded file."""
    make, data = CASES[name]
    with quietly():
        model = make()
    skseq.save(model, path := folder / f"{name}.skseq")
    found = answers(model, data) | answers_after_training(partial(skseq.load, path), data)
    (folder / f"{name}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    folder, prefixes = Path(sys.argv[1]), tuple(sys.argv[2:]) or ""
    folder.mkdir(parents=True, exist_ok=True)
    for name in CASES:
        if name.startswith(prefixes):
            record(name, folder)
    print(f"Recorded with {Path(skseq.__file__).parent}")
