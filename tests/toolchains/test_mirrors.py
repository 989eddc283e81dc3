"""Reading the host's settings. Nothing here connects to the addresses."""

import os
import shutil

import pytest

from manygpu.errors import BadInputError
from manygpu.toolchains import mirrors, network


@pytest.fixture(autouse=True)
def _blank_host(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("CONDA", "MAMBA", "PIP_", "UV_", "MANYGPU_DEBIAN")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.mark.skipif(not shutil.which("apt-get"), reason="this host has no apt")
def test_apt_gives_debians_own_archive_and_its_proxy(tmp_path, monkeypatch):
    (tmp_path / "sources.list").write_text(
        "deb http://ubuntu.invalid/ubuntu noble main\n"
        "deb http://vendor.invalid/linux/debian bookworm stable\n"
        "deb http://browser.invalid/deb stable main\n"
        "deb http://near.invalid/archive bookworm main contrib\n"
    )
    (tmp_path / "apt.conf").write_text(
        f'Dir::Etc::SourceList "{tmp_path}/sources.list"; Dir::Etc::SourceParts "/dev/null";'
        'Dir::Etc::Parts "/dev/null"; Acquire::http::Proxy "http://proxy.invalid:3142";'
    )
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    assert mirrors.debian_mirrors() == ["http://near.invalid/archive"]
    assert mirrors.apt_proxies() == {"http": "http://proxy.invalid:3142"}


def test_without_apt_another_tools_default_serves(tmp_path, monkeypatch):
    script = tmp_path / "debootstrap"
    pattern = next(v for k, v in mirrors._DEBIAN_DEFAULTS.items() if k.name == script.name)
    monkeypatch.setattr(mirrors, "_DEBIAN_DEFAULTS", {script: pattern})
    monkeypatch.setenv("PATH", str(tmp_path))
    assert mirrors.debian_mirrors() == []
    script.write_text('#!/bin/sh\nDEF_MIRROR="http://default.invalid/debian"\n')
    assert mirrors.debian_mirrors() == ["http://default.invalid/debian"]


def test_a_debian_mirror_must_be_a_web_address(monkeypatch):
    monkeypatch.setenv("MANYGPU_DEBIAN_MIRROR", "near.invalid/debian")
    with pytest.raises(BadInputError, match="MANYGPU_DEBIAN_MIRROR"):
        mirrors.debian_mirrors()


@pytest.mark.parametrize(
    "condarc",
    [
        "channel_alias: https://near.invalid/",
        "custom_channels: {conda-forge: https://near.invalid}",
        "channels: [defaults, https://near.invalid/conda-forge]",
        "mirrored_channels: {conda-forge: [https://near.invalid/conda-forge]}",
    ],
)
def test_condas_settings_replace_the_default_channel(tmp_path, condarc):
    (tmp_path / ".condarc").write_text(condarc)
    assert mirrors.conda_mirrors() == ["https://near.invalid/conda-forge"]


@pytest.mark.parametrize("condarc", ["channels: [", "channel_alias: 3", "custom_channels: [a]"])
def test_a_broken_condarc_is_named(tmp_path, condarc):
    (tmp_path / ".condarc").write_text(condarc)
    with pytest.raises(BadInputError, match=r"\.condarc"):
        mirrors.conda_mirrors()


def test_pips_index_reaches_uv_and_its_host_paths_do_not(tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text(
        "[global]\nindex-url = https://global.invalid/simple\nfind-links = /wheels\n"
        "[install]\nextra-index-url =\n  https://a.invalid\n  https://b.invalid\n"
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_INDEX_URL", "https://near.invalid/simple")
    variables = network.index_variables()
    assert variables["UV_INDEX_URL"] == "https://near.invalid/simple"
    assert variables["UV_EXTRA_INDEX_URL"] == "https://a.invalid https://b.invalid"
    assert "/wheels" not in variables.values()
