"""Neural taggers and pretrained encoders, on PyTorch."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'skseq.neural needs PyTorch. Install the extra "neural", or run: pip install torch',
        name="torch",
    ) from error

from skseq.neural._encoder_features import EncoderFeatures
from skseq.neural._loss import chain_loss
from skseq.neural._tagger import NeuralTagger

__all__ = ["EncoderFeatures", "NeuralTagger", "chain_loss"]
