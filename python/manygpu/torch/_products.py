"""A chunk's three matrix products. Each names its `out`, which autocast leaves alone."""

import torch
from torch import Tensor

ALIGNMENT = 8  # elements; on sizes that are not whole 16 bytes, cuBLAS is five times slower


def padded(classes: int) -> int:
    return -(-classes // ALIGNMENT) * ALIGNMENT


def borrow(memory: Tensor, first_byte: int, dtype: torch.dtype, rows: int, columns: int) -> Tensor:
    """A matrix that lies inside a contiguous tensor of any dtype."""
    if memory.dtype != dtype:
        memory = memory.view(-1)[: memory.numel() // 2 * 2].view(dtype)
    offset = memory.storage_offset() + first_byte // dtype.itemsize
    return memory.as_strided((rows, columns), (columns, 1), offset)


def _spans(logits: Tensor, *per_class: Tensor) -> list[tuple[Tensor, ...]]:
    """Their parts for the aligned bulk of the classes, and for the odd end."""
    classes = logits.shape[1]
    if classes % ALIGNMENT == 0 or classes < ALIGNMENT:
        return [(logits, *per_class)]
    sizes = [classes - classes % ALIGNMENT, classes % ALIGNMENT]
    return list(zip(logits.split(sizes, 1), *(it.split(sizes) for it in per_class), strict=True))


def project(
    x: Tensor, weight: Tensor, bias: Tensor | None, out: Tensor, *, is_repeated: bool
) -> None:
    """`is_repeated` if a chunk and a tile both compute these logits: they must agree to the bit.

    The bias is added before the one rounding. After it, every row would err the same way.
    """
    if bias is None:
        for logits, weights in _spans(out, weight):
            torch.mm(x, weights.T, out=logits)
        return
    for logits, weights, biases in _spans(out, weight, bias):
        is_fused = logits.is_contiguous() and not is_repeated  # this saves a pass over the logits
        beta = 1 if is_fused else _adding_beta(out.dtype)
        torch.addmm(biases, x, weights.T, beta=beta, out=logits)


def input_gradient(gradient: Tensor, weight: Tensor, out: Tensor) -> None:
    for index, (part, weights) in enumerate(_spans(gradient, weight)):
        _add_product(out, part, weights, is_first=index == 0)


def add_weight_gradient(gradient: Tensor, x: Tensor, total: Tensor, is_first: bool) -> None:
    for part, totals in _spans(gradient, total):
        _add_product(totals, part.T, x, is_first)


def _adding_beta(dtype: torch.dtype) -> float:
    """With a beta of exactly 1, cuBLAS may round a product both before and after it adds it."""
    return 1 if dtype == torch.float32 else 1 + 2**-23


def _add_product(total: Tensor, a: Tensor, b: Tensor, is_first: bool) -> None:
    beta = 0 if is_first else _adding_beta(total.dtype)
    if total.dtype == a.dtype:
        torch.addmm(total, a, b, beta=beta, out=total)
    elif total.dtype == torch.float32 and _has_mixed_product(a.device):
        torch.addmm(total, a, b, out_dtype=total.dtype, beta=beta, out=total)
    else:
        torch.addmm(total, a.to(total.dtype), b.to(total.dtype), beta=beta, out=total)


def _has_mixed_product(device: torch.device) -> bool:
    is_nvidia = device.type == "cuda" and torch.version.cuda is not None
    return is_nvidia and "dtype_out" in torch.ops.aten.addmm.overloads()
