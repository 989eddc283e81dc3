"""4-bit weights in bitsandbytes' format, and the product with them."""

from manygpu.ops.four_bit.operations import dequantize_4bit, linear_4bit, quantize_4bit
from manygpu.ops.four_bit.weight import Weight4bit

__all__ = ["Weight4bit", "dequantize_4bit", "linear_4bit", "quantize_4bit"]
