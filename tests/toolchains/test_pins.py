import re
from pathlib import Path

import pytest

from manygpu.errors import BadInputError
from manygpu.toolchains.components import component_named, recipes, snapshot_hashes
from manygpu.toolchains.pins import TOOLCHAINS, toolchain_from_setting, toolchain_named


@pytest.mark.parametrize("name", recipes())
def test_every_recipe_is_locked_by_hash_with_no_address(name):
    files = component_named(name).files
    keys = {*recipes()[name], *recipes()[recipes()[name].get("extends", name)]}
    assert {file.source for file in files} == keys & {"conda", "debian", "wheels"}
    for file in files:
        assert re.fullmatch(r"[0-9a-f]{64}", file.sha256)
        assert "://" not in file.path
        if file.source == "debian":
            assert re.fullmatch(r"[0-9a-f]{40}", snapshot_hashes()[file.sha256])


@pytest.mark.parametrize("name", recipes())
def test_the_lock_has_each_version_that_a_recipe_names(name):
    names = [file.name for file in component_named(name).files]
    for spec in recipes()[name].get("conda", ()):
        assert any(file.startswith("-".join(re.split(r"[= ]|\.\*", spec)[:2])) for file in names)
    for requirement in recipes()[name].get("wheels", ()):
        start = re.sub(r"\[.*]", "", requirement).replace("-", "_").replace("==", "-")
        assert any(file.startswith(start) for file in names)


@pytest.mark.parametrize("toolchain", TOOLCHAINS, ids=str)
def test_a_toolchain_holds_the_versions_that_it_states(toolchain):
    names = " ".join(file.name for file in component_named(toolchain.name).files)
    if toolchain.cuda:
        assert re.search(r"nvcc(-impl)?-{}\.{}\.".format(*toolchain.cuda), names)
    else:
        assert f"clang-{toolchain.clang}-{toolchain.clang}." in names
        assert "libamdhip64-dev_{}.{}.".format(*toolchain.hip) in names


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(BadInputError, match=r"'rocm-9'.*cuda-13\.4.*rocm-7\.2"):
        toolchain_named("rocm-9")


def test_settings_name_an_image_or_a_root():
    assert toolchain_from_setting("cuda-13.4").is_pinned
    assert toolchain_from_setting({"image": "rocm/dev:6.4"}).image == "rocm/dev:6.4"
    assert toolchain_from_setting({"root": "/opt/rocm"}, "amd").root == Path("/opt/rocm")


@pytest.mark.parametrize(
    "value",
    [
        7,
        {},
        {"image": 7},
        {"image": "--privileged"},
        {"image": "a\nRUN true"},
        {"root": "opt/rocm"},
        {"image": "a", "root": "/b"},
    ],
)
def test_a_bad_setting_is_refused(value):
    with pytest.raises(BadInputError):
        toolchain_from_setting(value)
