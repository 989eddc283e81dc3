"""Makes the loss's gradient in the forward pass, which saves a second read of large logits.

The gradient must be multiplied by the upstream gradient before it is rounded, and that comes later.
But it is nearly always the same number as in the last step. So the forward pass guesses, and the
backward pass has the GPU check the guess, and make the gradient again only if it was wrong. A guess
therefore changes the time that a step takes, and never a bit of its results.
"""

import math
import weakref
from typing import Any

import torch
from torch import Tensor

from manygpu import _core
from manygpu.torch._operators import is_plain
from manygpu.torch._overwriting import are_hooks_active

_FEWEST_BYTES = 2**26  # of logits; fewer are read again from the cache, or wait for the host
_STEPS_PER_LOOK = 7  # at a steady upstream gradient; fetching it costs the host and the GPU time


class EarlyGradient:
    """What one loss carries from its forward pass to its backward pass."""

    def __init__(self, history: "_History") -> None:
        self._history = history
        self._gradient: Tensor | None = None
        self._made_for = 1.0

    def loss(self, logits: Tensor, labels: Tensor, *options: Any) -> Tensor:
        guess = self._history.begin(self)
        if guess is None:
            return _core.cross_entropy_as_with_grad(logits, labels, *options)
        self._made_for = guess
        loss, self._gradient = _core.cross_entropy_with_grad(guess, False, logits, labels, *options)
        return loss

    def take(
        self, logits: Tensor, labels: Tensor, grad_output: Tensor, *options: Any
    ) -> Tensor | None:
        """The gradient, if this still holds one. A second backward pass makes its own."""
        if not is_plain(grad_output):
            return None
        gradient, self._gradient = self._gradient, None
        if gradient is not None:
            arguments = (grad_output, logits, labels, *options)
            _core.correct_cross_entropy_gradient(gradient, self._made_for, *arguments)
        self._history.end(grad_output)
        return gradient

    def drop(self) -> None:
        self._gradient = None


class _History:
    """The last steps on one GPU. The host reads their upstream gradients without waiting."""

    def __init__(self) -> None:
        with torch.inference_mode(False):
            upstreams = torch.ones(2, dtype=torch.float32, device="cpu").pin_memory()
            self._slots, self._upstreams = list(upstreams), upstreams.numpy()
        self._latest: weakref.ref[EarlyGradient] | None = None
        self._waiting = 0  # losses since the last backward pass
        self._was_alone = True
        self._unseen = 0  # backward passes since the last one whose upstream gradient was fetched

    def begin(self, early: EarlyGradient) -> float | None:
        """The upstream gradient to expect, or None if a gradient made now would go to waste."""
        # Several losses that each held a gradient would raise the peak of memory.
        if self._latest and (previous := self._latest()):
            previous.drop()
        self._latest = weakref.ref(early)
        self._waiting += 1
        return self._steady() if self._was_alone and self._waiting == 1 else None

    def end(self, grad_output: Tensor) -> None:
        if self._waiting:
            self._was_alone, self._waiting = self._waiting == 1, 0
        self._unseen += 1
        is_due = self._unseen >= _STEPS_PER_LOOK or self._steady() is None
        if is_due and not torch.cuda.is_current_stream_capturing():
            self._unseen = 0
            self._slots.reverse()
            self._slots[0].copy_(grad_output, non_blocking=True)

    def _steady(self) -> float | None:
        first, second = self._upstreams.tolist()
        return first if first == second and first != 0 and math.isfinite(first) else None


_histories: dict[int, _History] = {}


def early_gradient_for(logits: Tensor, inplace: bool, reduction: str) -> EarlyGradient | None:
    """None where the caller is saving memory, or the upstream gradient is apt to change."""
    if not logits.is_cuda or logits.nbytes < _FEWEST_BYTES:
        return None
    if inplace or reduction != "mean" or are_hooks_active():
        return None
    device = logits.get_device()
    if device not in _histories:
        if torch.cuda.is_current_stream_capturing():  # pinned memory cannot be allocated then
            return None
        _histories[device] = _History()
    return EarlyGradient(_histories[device])
