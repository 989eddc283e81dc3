"""Each framework's own `x @ weight.T + bias`, for when `x` has many rows."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from manygpu.ops.four_bit.transfer import dtype_name, framework_of

Product = Callable[[Any, Any, Any], Any]


def _torch(x: Any, weight: Any, bias: Any) -> Any:
    torch = import_module("torch")
    y = x.new_empty((*x.shape[:-1], len(weight)))
    rows, out = x.detach().reshape(-1, x.shape[-1]), y.view(-1, len(weight))
    # With `out`, autocast leaves the dtype alone.
    if bias is None:
        torch.mm(rows, weight.T, out=out)
    elif bias.dtype == x.dtype:
        torch.addmm(bias.detach(), rows, weight.T, out=out)
    else:
        torch.mm(rows, weight.T, out=out).add_(bias.detach())
    return y


def _numpy(x: Any, weight: Any, bias: Any) -> Any:
    y = x.reshape(-1, x.shape[-1]) @ weight.T
    if bias is not None:
        y += bias.astype("float32")
    return y.reshape(*x.shape[:-1], len(weight))


def _cupy(x: Any, weight: Any, bias: Any) -> Any:
    with x.device:
        return _numpy(x, weight, bias)


def _jax(x: Any, weight: Any, bias: Any) -> Any:
    y = import_module("jax.numpy").inner(x, weight, precision="highest")
    return y if bias is None else (y + bias).astype(x.dtype)


_PRODUCTS: dict[str | None, Product] = {
    "torch": _torch,
    "numpy": _numpy,
    "cupy": _cupy,
    "jax": _jax,
}


def dense_product_for(x: Any, bias: Any) -> Product | None:
    """None where the framework has no fast product of these, which leaves it to the kernels."""
    framework = framework_of(x)
    if bias is not None and framework_of(bias) != framework:
        return None
    if framework == "cupy" and dtype_name(x) == "bfloat16":
        return None
    return _PRODUCTS.get(framework)
