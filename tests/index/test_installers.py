"""Real pip and uv, against the index on a local server."""

import pytest

from support.proven_wheels import for_torch, proven_wheel

pytestmark = pytest.mark.parametrize("installer", ["pip", "uv"])


@pytest.fixture
def site(site):
    for toolkit in ("cu130", "rocm7.2"):
        for torch in ("2.11", "2.14"):
            for_torch(site.dist, toolkit, torch)
    for_torch(site.dist, "cu130", "2.11stable", name="steady")
    site.publish()
    return site


@pytest.mark.parametrize("channel", ["cu130-torch2.11", "rocm7.2-torch2.14"])
def test_a_channel_gives_its_own_vendor_and_torch(site, installer, channel):
    installed = site.install(installer, "demo", "--no-deps", f"--index-url={site.url}/{channel}")
    assert installed == {"demo": f"1.0+{channel.replace('-', '')}"}


def test_in_a_toolkits_channel_the_torch_decides_by_the_metadata_files(site, installer):
    for version in ("2.11.0", "2.14.0"):
        proven_wheel(site.folder / "torch", version, "", name="torch")
    sources = [f"--index-url={site.url}/cu130", f"--find-links={site.folder / 'torch'}"]
    installed = site.install(installer, "demo", "torch==2.11.*", *sources)
    assert installed == {"demo": "1.0+cu130torch2.11", "torch": "2.11.0"}
    assert not [path for path in site.requests if "torch2.14" in path and path.endswith(".whl")]
    assert [path for path in site.requests if path.endswith(".whl.metadata")]


def test_a_wheel_on_the_stable_abi_serves_a_later_torch(site, installer):
    index = f"--index-url={site.url}/cu130-torch2.14"
    installed = site.install(installer, "steady", "--no-deps", index)
    assert installed == {"steady": "1.0+cu130torch2.11stable"}


def test_a_release_for_another_python_is_passed_over(site, installer):
    for_torch(site.dist, "cu130", "2.11", release="2.0", metadata=["Requires-Python: >=3.99"])
    site.publish()
    index = f"--index-url={site.url}/cu130-torch2.11"
    assert site.install(installer, "demo", "--no-deps", index) == {"demo": "1.0+cu130torch2.11"}
    assert not [path for path in site.requests if "demo-2.0" in path]


def test_a_wheel_that_was_changed_on_the_server_is_not_installed(site, installer):
    for_torch(site.out / "cu130", "cu130", "2.11", files={"demo/extra.py": b""})
    index = f"--index-url={site.url}/cu130-torch2.11"
    assert "hash" in site.install(installer, "demo", "--no-deps", index).lower()


def test_a_project_finds_another_of_the_index_under_any_spelling(site, installer):
    proven_wheel(site.dist, "1.0", "sm_80 gfx942", name="Shared_Kernels")
    needs = ["Requires-Dist: shared.kernels"]
    proven_wheel(site.dist, "1.0+rocm7.2", "gfx942", name="my_app", metadata=needs)
    site.publish()
    installed = site.install(installer, "My.App", f"--index-url={site.url}/rocm7.2-torch2.11")
    assert installed == {"my_app": "1.0+rocm7.2", "Shared_Kernels": "1.0"}


def test_a_build_for_a_few_targets_is_installed_only_by_its_own_version(site, installer):
    for version, targets in {"1.0": "sm_80 sm_90a gfx942", "1.0+sm90a": "sm_90a"}.items():
        proven_wheel(site.dist, version, targets, name="kernels")
    site.publish()
    for asked, expected in {"": "1.0", "==1.0": "1.0", "==1.0+sm90a": "1.0+sm90a"}.items():
        installed = site.install(installer, f"kernels{asked}", f"--index-url={site.url}/cuda")
        assert installed == {"kernels": expected}


@pytest.mark.parametrize(("python", "processor"), [("3.13", "x86_64"), ("3.11", "aarch64")])
def test_one_channel_serves_each_python_and_processor(site, installer, python, processor):
    for abi in ("cp311", "cp313"):
        for each, targets in {"x86_64": "sm_90a gfx942", "aarch64": "sm_90a"}.items():
            tags = f"{abi}-{abi}-manylinux_2_28_{each}"
            files = {"kernels/__init__.py": f"BUILD = {tags!r}".encode()}
            proven_wheel(site.dist, "1.0", targets, name="kernels", tags=tags, files=files)
    site.publish()
    machine = {
        "pip": f"--platform=manylinux_2_28_{processor}",
        "uv": f"--python-platform={processor}-manylinux_2_28",
    }
    words = [machine[installer], f"--python-version={python}", f"--index-url={site.url}/cuda"]
    abi = "cp" + python.replace(".", "")
    assert site.install(installer, "kernels", "--no-deps", *words) == {
        "kernels": f"{abi}-{abi}-manylinux_2_28_{processor}"
    }
