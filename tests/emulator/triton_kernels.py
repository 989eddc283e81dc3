"""Run as a script with Triton on the path: compiles these kernels for one target into a folder."""

import json
import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

DOUBLES = {"fp64": "*fp64 *fp64 *fp64"}
RARER_PRODUCTS = {
    "gfx90a": DOUBLES,
    "gfx942": {**DOUBLES, "fnuz": "*fp8e4b8 *fp8e5b16 *fp32"},
    "gfx950": {**DOUBLES, "fp8": "*fp8e4nv *fp8e5 *fp32"},
    "gfx1201": {"fp8": "*fp8e4nv *fp8e5 *fp32"},
}


@triton.jit
def product(a, b, c, depth, tile: tl.constexpr, step: tl.constexpr):
    rows = tl.program_id(0) * tile + tl.arange(0, tile)
    columns = tl.program_id(1) * tile + tl.arange(0, tile)
    width = tl.num_programs(1) * tile
    total = tl.zeros((tile, tile), c.dtype.element_ty)
    for start in range(0, depth, step):
        k = start + tl.arange(0, step)
        left = tl.load(a + rows[:, None] * depth + k[None, :])
        right = tl.load(b + k[:, None] * width + columns[None, :])
        total = tl.dot(left, right, total, input_precision="ieee", out_dtype=c.dtype.element_ty)
    tl.store(c + rows[:, None] * width + columns[None, :], total)


@triton.jit
def reductions(x, softmax, largest, running, total, width, padded: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, padded)
    inside = columns < width
    values = tl.load(x + row * width + columns, inside, other=-float("inf"))
    weights = tl.exp(values - tl.max(values))
    tl.store(softmax + row * width + columns, weights / tl.sum(weights), inside)
    tl.store(largest + row, tl.argmax(values, 0))
    kept = tl.where(inside, values, 0.0)
    tl.store(running + row * width + columns, tl.cumsum(kept, 0), inside)
    tl.atomic_add(total, tl.sum(kept))


def compile_to(path, kernel, types, constants, target):
    signature = dict(zip(kernel.arg_names, [*types, *["constexpr"] * len(constants)], strict=True))
    # Aligned pointers into small arrays, for which Triton picks wide loads and buffer instructions.
    hints = [["tt.divisibility", 16], ["tt.pointer_range", 32]]
    attributes = {(at,): hints for at, kind in enumerate(types) if kind.startswith("*")}
    if kernel is product:
        attributes[(3,)] = hints[:1]
    source = triton.compiler.ASTSource(kernel, signature, constants, attributes)
    compiled = triton.compile(source, target=target)
    path.with_suffix(".co").write_bytes(compiled.asm["hsaco"])
    threads = compiled.metadata.num_warps * target.warp_size
    shape = {"block": [threads, 1, 1], "shared_bytes": compiled.metadata.shared}
    path.with_suffix(".json").write_text(json.dumps(shape))


def main(name, wave_size, folder):
    target = GPUTarget("hip", name, int(wave_size))
    for kind, total in (("fp16", "fp32"), ("bf16", "fp32"), ("i8", "i32"), ("fp32", "fp32")):
        for tile in (16, 64):
            types = [f"*{kind}", f"*{kind}", f"*{total}", "i32"]
            path = Path(folder, f"product_{kind}_{tile}")
            compile_to(path, product, types, {"tile": tile, "step": 64}, target)
    for kind, types in RARER_PRODUCTS.get(name, {}).items():
        for tile in (16, 64):
            path = Path(folder, f"product_{kind}_{tile}")
            compile_to(path, product, [*types.split(), "i32"], {"tile": tile, "step": 32}, target)
    types = ["*fp32", "*fp32", "*i32", "*fp32", "*fp32", "i32"]
    compile_to(Path(folder, "reductions"), reductions, types, {"padded": 1024}, target)


if __name__ == "__main__":
    main(*sys.argv[1:])
