"""The array libraries that the operations take, each on the devices that it has."""

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest

FRAMEWORKS = ["numpy", "torch-cpu", "jax-cpu", "torch-gpu", "cupy", "jax-gpu"]


@dataclass(frozen=True)
class Framework:
    upload: Callable  # (ndarray, dtype's name) -> its array
    download: Callable  # its array -> float64 ndarray


def torch_on(device):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    return torch


def framework_named(name):
    """Skips the test where the library or its device is missing."""
    library, _, device = name.partition("-")
    return {"numpy": _numpy, "torch": _torch, "jax": _jax, "cupy": _cupy}[library](device)


def _cast(values, dtype):
    return np.array(values, ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def _widen(array):
    return np.asarray(array).astype(np.float64)


def _numpy(_):
    return Framework(_cast, _widen)


def _torch(device):
    device = "cuda" if device == "gpu" else device
    torch = torch_on(device)
    return Framework(
        lambda values, dtype: torch.tensor(values).to(device, getattr(torch, dtype)),
        lambda tensor: tensor.double().cpu().numpy(),
    )


def _jax(platform):
    jax = pytest.importorskip("jax", reason="JAX is not installed")
    try:
        device = jax.devices(platform)[0]
    except RuntimeError:
        pytest.skip(f"JAX sees no {platform}")
    return Framework(lambda values, dtype: jax.device_put(_cast(values, dtype), device), _widen)


def _cupy(_):
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    if not cupy.cuda.is_available():
        pytest.skip("CuPy sees no GPU")
    return Framework(
        lambda values, dtype: cupy.asarray(_cast(values, dtype)), lambda array: _widen(array.get())
    )
