"""How `linear_cross_entropy` trades memory, time and rounding against each other."""

from typing import NamedTuple

import torch
from torch import Tensor

from manygpu.torch._products import padded

SCHEMA = "int? chunk_size, ScalarType? accum_dtype, bool low_memory"

_SCRATCH_BYTES = 596 * 2**20
_ROW_BYTES = 48  # of that scratch, for each row's summary and for counting the labels
_LOW_SHARE = 12  # with `low_memory`, the gradients are this many times as large as a tile
_SMALLEST_TILE = 2**21  # logits
_THIN_CHUNK = 256  # rows; a product over fewer waits for the weight's memory
_FAST_CHUNK = 2048  # rows; larger chunks multiply no faster
_WHOLE_TILES = 64  # rows; cuBLAS works in multiples of this


class Plan(NamedTuple):
    chunk_size: int | None
    accum_dtype: torch.dtype | None
    low_memory: bool

    def sums_chunks(self) -> bool:
        """Whether any chunk adds to the weight's gradient. If none does, tiles make all of it."""
        return not self.low_memory and (self.chunk_size or _THIN_CHUNK) >= _THIN_CHUNK

    def sum_dtype(self, weight: Tensor) -> torch.dtype:
        return torch.float32 if self.accum_dtype == torch.float32 else weight.dtype

    def chunk_rows(self, x: Tensor, weight: Tensor, trains_weight: bool) -> int:
        if self.chunk_size:
            return self.chunk_size
        scratch = max(_SCRATCH_BYTES - _ROW_BYTES * len(x), _SCRATCH_BYTES // 8)
        most = max(scratch // max(padded(len(weight)) * x.itemsize, 1), 1)
        if self.low_memory:
            # These logits are freed before the weight's gradient is made, and are no larger.
            most = max(min(x.shape[1] * trains_weight, _FAST_CHUNK), min(most, _THIN_CHUNK))
        elif not trains_weight or self.sum_dtype(weight) == torch.float32:
            most = min(most, _FAST_CHUNK)
        if len(x) <= most or most < _WHOLE_TILES:
            return most
        most -= most % _WHOLE_TILES
        chunks = -(-len(x) // most)
        if chunks > 4:  # see `summed_rows`
            return most
        return -(-len(x) // (chunks * _WHOLE_TILES)) * _WHOLE_TILES

    def summed_rows(self, x: Tensor, weight: Tensor) -> int:
        """How many of the first rows add to the weight's gradient while their logits exist.

        Each addition rounds a 16-bit sum, by an error whose variance goes with the share of the
        rows in it. Chunks are added for as long as the whole error stays under twice that of one
        rounding, which is all that PyTorch's own product has. Four equal chunks always do.
        """
        if not self.sums_chunks():
            return 0
        step = self.chunk_rows(x, weight, trains_weight=True)
        if self.sum_dtype(weight) == torch.float32 or len(x) <= 4 * step:
            return len(x)
        summed, variance = 0, 1.0  # for the last addition, that of the tiles
        while True:
            share = (summed + step) / len(x)
            variance += share
            if variance > 3.25 or variance + share > 4:  # an upstream gradient rounds once more
                return summed
            summed += step

    def tile_elements(self, x: Tensor, weight: Tensor) -> int:
        """The logits that a tile may allocate."""
        if self.low_memory:
            return max((x.numel() + weight.numel()) // _LOW_SHARE, _SMALLEST_TILE)
        return min(self.chunk_rows(x, weight, trains_weight=True), len(x)) * len(weight)
