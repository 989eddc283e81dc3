"""A CUDA project that knows nothing of manygpu."""

from ._core import scale

__all__ = ["scale"]
