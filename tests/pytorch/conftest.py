import pytest

from support.frameworks import torch_on


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    torch = torch_on(request.param)
    torch.manual_seed(0)
    torch.compiler.reset()
    return request.param
