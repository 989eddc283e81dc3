from typing import Any, TypeVar

from manygpu import _core
from manygpu.ops.four_bit.dense import dense_product_for
from manygpu.ops.four_bit.weight import QuantType, Weight4bit

Array = TypeVar("Array")


def quantize_4bit(
    w: Any, *, quant_type: QuantType = "nf4", block_size: int = 64, nested: bool = False
) -> Weight4bit:
    """Quantise `w`, in float32, float16 or bfloat16, into arrays of its kind and on its device.

    `w` is flattened and cut into blocks of `block_size`, a power of two from 32 to 4096, each with
    one scale. `nested` quantises the scales too, to 8 bits.
    """
    (packed, absmax, *nested_arrays), shape, dtype = _core.quantize_4bit(
        w, quant_type, block_size, bool(nested)
    )
    return Weight4bit(packed, absmax, shape, dtype, quant_type, int(block_size), *nested_arrays)


def dequantize_4bit(q: Weight4bit) -> Any:
    """Return the values that `q` stands for, in the shape and dtype that it was made from."""
    if not isinstance(q, Weight4bit):
        raise _not_a_weight(q)
    return _core.dequantize_4bit(q._fields)


def linear_4bit(x: Array, q: Weight4bit, bias: Any = None) -> Array:
    """Return `x @ weight.T + bias` in the dtype of `x`, for `x` of `[..., K]` and `q` of `[N, K]`.

    Sums are float32. With many rows in `x`, the weight is dequantised for the length of the call,
    and the framework multiplies. Autograd does not see the call.
    """
    if not isinstance(q, Weight4bit):
        raise _not_a_weight(q)
    y: Array = _core.linear_4bit(x, q._fields, bias, dense_product_for)
    return y


def _not_a_weight(q: object) -> TypeError:
    return TypeError(
        f"q is of type {type(q).__name__}; it must be a Weight4bit, from quantize_4bit or "
        "Weight4bit.from_state_dict"
    )
