"""The weight's gradient, a tile of the vocabulary at a time.

Summing it over chunks of rows rounds a 16-bit sum once for each chunk, and holds it all the while.
A tile has all the rows at once, so it rounds once. The price is computing their logits again.

A tile alone does not know a row's softmax, so the chunks leave a summary of each row.
"""

from collections.abc import Iterator

from torch import Tensor

from manygpu import _core
from manygpu.torch._chunk_plan import Plan
from manygpu.torch._chunks import with_one_divisor
from manygpu.torch._options import Options
from manygpu.torch._products import (
    ALIGNMENT,
    add_weight_gradient,
    borrow,
    padded,
    project,
)

_LINE_BYTES = 128


def _whole(columns: int) -> int:
    """At most that many, in a multiple that cuBLAS is fast at."""
    step = next((it for it in (256, 64) if columns >= 2 * it), ALIGNMENT)
    return columns - columns % step


def _tiles(x: Tensor, total: Tensor, room: int, may_borrow: bool) -> Iterator[tuple[slice, Tensor]]:
    """Each tile's classes, and the memory for its logits.

    It allocates `room` elements. If `may_borrow`, the part of `total` that later tiles will write
    serves instead for as long as it is larger.
    """
    rows, classes = len(x), len(total)
    own_columns = min(max(_whole(room // rows), ALIGNMENT), padded(classes))
    own = x.new_empty(rows, own_columns)
    class_bytes, column_bytes = total.shape[1] * total.itemsize, rows * x.itemsize
    start = 0
    while start < classes:
        free = max((classes - start) * class_bytes - _LINE_BYTES, 0)
        columns = _whole(free // (class_bytes + column_bytes))
        if may_borrow and columns > own_columns:
            first = -(-(start + columns) * class_bytes // _LINE_BYTES) * _LINE_BYTES
            logits = borrow(total, first, x.dtype, rows, columns)
        else:
            logits = own if start + own_columns <= classes else own[:, : classes - start]
        yield slice(start, start + logits.shape[1]), logits
        start += logits.shape[1]


def add_tiles(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    labels: Tensor,
    row_summary: Tensor,
    grad_output: Tensor,
    total: Tensor,
    plan: Plan,
    options: Options,
) -> None:
    """Add to `total` the rows that the chunks left out. If that is all of them, overwrite it."""
    summed, room = plan.summed_rows(x, weight), plan.tile_elements(x, weight)
    if len(x) == 0:
        total.zero_()
    if summed == len(x):
        return
    options = with_one_divisor(options, labels)
    x, labels, row_summary = x[summed:], labels[summed:], row_summary[summed:]
    upstream = grad_output[summed:] if options.reduction == "none" else grad_output
    for classes, logits in _tiles(x, total, room, may_borrow=summed == 0):
        its_bias = None if bias is None else bias[classes].to(x.dtype)
        project(x, weight[classes].to(x.dtype), its_bias, out=logits, is_repeated=True)
        _core.cross_entropy_grad_of_tile(
            upstream, row_summary, classes.start, len(weight), logits, labels, *options
        )
        add_weight_gradient(logits, x, total[classes], is_first=summed == 0)
