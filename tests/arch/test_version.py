import sys
from types import SimpleNamespace

from manygpu import compiled_targets, parse_targets
from manygpu.cli.version import describe


def install(monkeypatch, *libraries):
    monkeypatch.setitem(sys.modules, "manygpu._core", SimpleNamespace(libraries=lambda: libraries))


def test_it_lists_each_library(monkeypatch):
    install(
        monkeypatch,
        ("cuda13", "nvidia", "cuda-13.4", ["sm_90a", "compute_80"]),
        ("rocm", "amd", "rocm-7.2", ["gfx942"]),
    )
    assert describe().splitlines()[1:] == [
        "cpu",
        "cuda13 (cuda-13.4): sm_90a compute_80",
        "rocm (rocm-7.2): gfx942",
    ]
    assert compiled_targets() == parse_targets("sm_90a compute_80 gfx942")


def test_a_cpu_install_says_how_to_add_gpu_code(monkeypatch):
    install(monkeypatch)
    assert "MANYGPU_TARGETS" in describe()
    assert compiled_targets() == []


def test_a_bare_checkout_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "manygpu._core", None)
    assert "no compiled module" in describe()
