"""Moves arrays between devices and the host, which DLPack leaves to each framework."""

from importlib import import_module
from typing import Any

_FRAMEWORKS = {"numpy": "numpy", "torch": "torch", "cupy": "cupy", "jax": "jax", "jaxlib": "jax"}


def framework_of(array: object) -> str | None:
    packages = (base.__module__.partition(".")[0] for base in type(array).__mro__)
    return next((_FRAMEWORKS[name] for name in packages if name in _FRAMEWORKS), None)


def dtype_name(array: Any) -> str:
    return str(array.dtype).rpartition(".")[2]


def as_list(array: Any) -> list[Any]:
    """Wait for a small array, and return its elements."""
    if framework_of(array) is None:
        array = import_module("numpy").from_dlpack(array)
    values: list[Any] = array.reshape(-1).tolist()
    return values


def from_list(values: list[Any], dtype: str, like: Any) -> Any:
    """Make an array of the kind of `like`, on its device."""
    framework = framework_of(like)
    if framework == "torch":
        return like.new_tensor(values, dtype=getattr(import_module("torch"), dtype))
    array = import_module("numpy").array(values, dtype)
    if framework == "cupy":
        with like.device:
            return import_module("cupy").asarray(array)
    return import_module("jax").device_put(array, *like.devices()) if framework == "jax" else array


def moved(array: Any, device: Any) -> Any:
    framework = framework_of(array)
    if framework == "torch":
        return array.to(device=device)
    if framework == "jax":
        jax = import_module("jax")
        return jax.device_put(array, jax.devices(device)[0] if isinstance(device, str) else device)
    if framework == "cupy":
        if device == "cpu":
            return array.get()
        cupy = import_module("cupy")
        with cupy.cuda.Device(int(device)):
            return cupy.asarray(array)
    if framework is None:
        return array.to_device(device)
    if str(device) != "cpu":
        raise ValueError(
            f"device is {device!r}, but NumPy's arrays live on 'cpu' alone; "
            "quantise or load the weight as PyTorch, CuPy or JAX arrays"
        )
    return array
