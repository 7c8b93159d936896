"""What identifies an encoder, wherever its files lie and whichever version of transformers runs."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any, TypeAlias

import torch

# From each part of an encoder, as an error names it, to a digest or a value in JSON.
Fingerprint: TypeAlias = dict[str, str]

# Settings that change no vector, such as the folder's name and the library's version.
_UNUSED_SETTINGS = re.compile(
    r"^_|^output_|version|architectures|dtype|label|dropout|initializer|use_cache|return_dict"
    r"|is_encoder_decoder"
)

# Shows how a tokenizer normalises and splits words. Saved fingerprints depend on it.
_PROBE_WORDS = ["The", "the", "Élan", "e\u0301", "don't", "U.S.-made", "1,234", "東京", "ﬁ", "[a]"]


def take_fingerprint(
    weights: Iterable[torch.Tensor], config: Any, tokenizer: Any, layout: object
) -> Fingerprint:
    """Describe an encoder. `layout` holds the special tokens and the length of a window."""
    weights_digest = hashlib.sha256()
    for tensor in weights:
        weights_digest.update(tensor.contiguous().numpy(force=True).astype("<f4", copy=False).data)

    subword_model = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    probe = tokenizer(_PROBE_WORDS, is_split_into_words=True, verbose=False)
    tables = [subword_model.get("vocab"), subword_model.get("merges"), tokenizer.get_added_vocab()]
    tokenizer_digest = hashlib.sha256(_to_json([*tables, probe["input_ids"], layout]).encode())

    settings = {
        f"setting {name!r}": _to_json(value)
        for name, value in sorted(config.to_dict().items())
        if not _UNUSED_SETTINGS.search(name)
    }
    return {
        "weights": weights_digest.hexdigest(),
        "tokenizer": tokenizer_digest.hexdigest(),
        **settings,
    }


def changed_parts(before: Fingerprint, now: Fingerprint) -> list[str]:
    """Name the parts that differ. A setting that only one version of transformers has is none."""
    return [part for part, value in now.items() if before.get(part, value) != value]


def _to_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=str)
