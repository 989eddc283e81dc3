"""transformers' record that bitsandbytes loaded a model, which `save_pretrained` writes out."""

from torch import nn

_MARKS = ("hf_quantizer", "quantization_method", "is_quantized")
_SET_ASIDE = "_manygpu_quantization"


def mark_dense(model: nn.Module) -> None:
    """Or `from_pretrained` would take the dense weights for packed ones."""
    for module in model.modules():
        attributes = vars(module)
        config = getattr(attributes.get("hf_quantizer"), "quantization_config", None)
        if getattr(config, "load_in_4bit", False):
            attributes.pop("_weight_conversions", None)  # saving would try to reverse unpacking
            marks = {name: attributes.pop(name) for name in _MARKS if name in attributes}
            attributes[_SET_ASIDE] = marks, vars(module.config).pop("quantization_config", config)


def mark_quantized(model: nn.Module) -> None:
    """Undo `mark_dense`, for a model that is quantised again after a merge."""
    for module in model.modules():
        if _SET_ASIDE in vars(module):
            marks, module.config.quantization_config = vars(module).pop(_SET_ASIDE)
            vars(module).update(marks)
