"""Which CUDA library the loader picks, as a fake driver reports one GPU and version or another."""

import ctypes

import pytest

from manygpu import parse_targets
from manygpu.arch.native import InstalledLibrary
from manygpu.ops import _cuda_choice

RELEASE = {
    "cuda12": ("cuda-12.9", "sm_80 sm_90a sm_100f sm_120f"),
    "cuda13": ("cuda-13.4", "sm_80 sm_90a sm_100f sm_120f compute_80"),
    "rocm": ("rocm-7.2", "gfx942"),
}


@pytest.fixture
def candidates(fake_drivers, monkeypatch):
    driver = ctypes.CDLL(fake_drivers / "libcuda.so.1")
    monkeypatch.setattr(ctypes, "CDLL", {"libcuda.so.1": driver}.get)

    def candidates(gpu, version, libraries=RELEASE):
        installed = [
            InstalledLibrary(name, targets[0].vendor, toolchain, targets)
            for name, (toolchain, text) in libraries.items()
            if (targets := tuple(parse_targets(text)))
        ]
        monkeypatch.setattr(_cuda_choice, "installed_libraries", lambda: installed)
        monkeypatch.setenv("FAKE_NVIDIA", str(gpu))
        monkeypatch.setenv("FAKE_CUDA_VERSION", str(version))
        return _cuda_choice.candidates(0)

    return candidates


@pytest.mark.parametrize(
    ("gpu", "version", "order"),
    [
        (90, 13000, ["cuda13", "cuda12"]),
        (90, 12090, ["cuda12", "cuda13"]),
        (86, 12020, ["cuda12", "cuda13"]),
        (110, 13040, ["cuda13", "cuda12"]),
    ],
)
def test_the_newest_toolkit_that_the_driver_loads_is_first(candidates, gpu, version, order):
    assert candidates(gpu, version) == order


def test_a_gpus_own_code_comes_before_a_newer_toolkits_ptx(candidates):
    libraries = {"new": ("cuda-13.4", "compute_80"), "old": ("cuda-12.9", "sm_90a")}
    assert candidates(90, 13040, libraries) == ["old", "new"]
    assert candidates(120, 13040, libraries) == ["new", "old"]


def test_ptx_that_is_too_new_for_the_driver_comes_last(candidates):
    libraries = {"new": ("cuda-13.4", "compute_80"), "old": ("cuda-12.9", "compute_80")}
    assert candidates(90, 13000, libraries) == ["old", "new"]


def test_with_a_broken_driver_each_library_is_left_to_say_why(candidates, monkeypatch):
    monkeypatch.setenv("FAKE_INIT_ERROR", "999")
    assert candidates(90, 13000) == ["cuda12", "cuda13"]


def test_a_setting_names_the_library(candidates, monkeypatch):
    monkeypatch.setenv("MANYGPU_CUDA_LIBRARY", "cuda12")
    assert candidates(90, 13000) == ["cuda12"]
    monkeypatch.setenv("MANYGPU_CUDA_LIBRARY", "rocm")
    with pytest.raises(
        RuntimeError, match="'rocm', which this install lacks; it has cuda12, cuda13"
    ):
        candidates(90, 13000)
