"""What a loss reports beside itself, for logging. Each takes one more read of the logits."""

from typing import NamedTuple

import torch
from torch import Tensor

from manygpu.torch._options import Options


class CrossEntropyOutput(NamedTuple):
    """What was not asked for is None. Only `loss`, which includes the z-loss, has a gradient."""

    loss: Tensor
    z_loss: Tensor | None = None
    token_accuracy: Tensor | None = None
    predicted_tokens: Tensor | None = None


def z_loss_alone(options: Options, logits: Tensor) -> Options:
    """Class weights of zero leave that term, with no subtraction to lose digits in."""
    zeros = logits.new_zeros(logits.shape[-1], dtype=torch.float32)
    return options._replace(weight=zeros, label_smoothing=0.0)


def likeliest(logits: Tensor, options: Options) -> Tensor:
    is_reversed = options.logit_scale is not None and options.logit_scale < 0
    return logits.argmin(-1) if is_reversed else logits.argmax(-1)


def kept_rows(labels: Tensor, options: Options) -> Tensor:
    return labels.long() != options.ignore_index  # -100 would wrap round in uint8


def token_accuracy(predictions: Tensor, labels: Tensor, options: Options) -> Tensor:
    kept = kept_rows(labels, options)
    correct = (predictions == labels.long()) & kept
    if options.reduction == "none":
        return correct.float()
    return correct.sum().float() / kept.sum().clamp(min=1)


def predicted_tokens(predictions: Tensor, labels: Tensor, options: Options) -> Tensor:
    return predictions.where(kept_rows(labels, options), -1)
