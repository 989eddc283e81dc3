import pytest

from manygpu.toolchains.disassembly import amd_options


@pytest.mark.parametrize(
    ("triple", "has_halves"),
    [
        (b"amdgcn-amd-amdhsa--gfx1100", True),
        (b"amdgpu11.51-amd-amdhsa-unknown-gfx1151", True),
        (b"amdgpu12.01-amd-amdhsa-unknown-gfx1201", True),
        (b"amdgcn-amd-amdhsa--gfx1030", False),
        (b"amdgpu9.42-amd-amdhsa-unknown-gfx942", False),
    ],
)
def test_halves_of_registers_are_decoded_however_the_triple_is_spelt(triple, has_halves):
    assert ("--mattr=+real-true16" in amd_options(triple)) == has_halves
