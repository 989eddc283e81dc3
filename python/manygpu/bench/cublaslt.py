"""cuBLASLt's int8 product, by each algorithm that it suggests. PyTorch runs only the first."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import cache, partial
from typing import Any

import torch

from manygpu.errors import CannotRunError

Product = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

# From library_types.h, cublas_api.h and cublasLt.h.
_INT8, _INT32, _COMPUTE_INT32 = 3, 10, 72
_TRANSPOSE_A, _TRANSPOSED, _MAX_WORKSPACE = 3, 1, 1

_WORKSPACE_BYTES = 2**27
_SUGGESTIONS = 16


class _Suggestion(ctypes.Structure):
    _fields_ = (("algorithm", c_uint64 * 8), ("details", c_uint64 * 4))


@cache
def _library() -> ctypes.CDLL:
    """The copy that PyTorch has loaded."""
    return ctypes.CDLL(f"libcublasLt.so.{str(torch.version.cuda).split('.')[0]}")


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"cublasLt{name}")(*arguments):
        raise CannotRunError(f"cublasLt{name} failed with status {status}; leave this suite out")


def _create(stack: ExitStack, kind: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    _call(f"{kind}Create", byref(handle), *arguments)
    stack.callback(_call, f"{kind}Destroy", handle)
    return handle


@contextmanager
def algorithms(rows: int, columns: int, depth: int) -> Iterator[list[Product]]:
    """For operands with K contiguous. cuBLASLt goes by columns, so it is asked for (a b)^T."""
    workspace = torch.empty(_WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")
    room = c_size_t(_WORKSPACE_BYTES)
    with ExitStack() as stack:
        handle = _create(stack, "")
        operation = _create(stack, "MatmulDesc", _COMPUTE_INT32, _INT32)
        _call(
            "MatmulDescSetAttribute",
            operation,
            _TRANSPOSE_A,
            byref(c_int(_TRANSPOSED)),
            c_size_t(4),
        )
        preference = _create(stack, "MatmulPreference")
        _call("MatmulPreferenceSetAttribute", preference, _MAX_WORKSPACE, byref(room), c_size_t(8))
        of_b, of_a, of_sums = (
            _create(stack, "MatrixLayout", kind, c_uint64(length), c_uint64(count), c_int64(length))
            for kind, length, count in (
                (_INT8, depth, columns),
                (_INT8, depth, rows),
                (_INT32, columns, rows),
            )
        )
        suggestions, found = (_Suggestion * _SUGGESTIONS)(), c_int()
        problem = (handle, operation, of_b, of_a, of_sums, of_sums, preference)
        _call("MatmulAlgoGetHeuristic", *problem, _SUGGESTIONS, suggestions, byref(found))

        def multiply(suggestion: _Suggestion, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
            sums = torch.empty(rows, columns, dtype=torch.int32, device="cuda")
            inputs = (byref(c_int(1)), c_void_p(b.data_ptr()), of_b, c_void_p(a.data_ptr()), of_a)
            outputs = (byref(c_int(0)), *(c_void_p(sums.data_ptr()), of_sums) * 2)
            means = (byref(suggestion), c_void_p(workspace.data_ptr()), room)
            stream = c_void_p(torch.cuda.current_stream().cuda_stream)
            _call("Matmul", handle, operation, *inputs, *outputs, *means, stream)
            return sums

        yield [partial(multiply, suggestion) for suggestion in suggestions[: found.value]]
