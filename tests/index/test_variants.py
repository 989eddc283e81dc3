"""Wheel variants: what each claims, and which one an installer takes on made-up machines."""

import json
import shutil
import zipfile

import pytest
from installer.sources import WheelFile

from support.proven_wheels import for_torch, proven_wheel


@pytest.fixture
def release(site):
    """Each CUDA build has a dependency of its own."""
    for version, targets, cuda in [
        ("cu128", "sm_75 sm_80 sm_90a", 128),
        ("cu130.hopper", "sm_90a", 130),
        ("cu130.blackwell", "sm_100f sm_120f", 130),
    ]:
        needs = [f"Requires-Dist: runtime=={cuda // 10}"]
        proven_wheel(site.dist, f"1.0+{version}", targets, cuda=cuda, metadata=needs)
        proven_wheel(site.folder / "more", str(cuda // 10), "", name="runtime")
    proven_wheel(site.dist, "1.0+rocm7.2", "gfx942")
    proven_wheel(site.dist, "1.0", "sm_80 gfx942")
    site.publish("--variants")
    return site


def on_machine(site, cuda, gpu, channel="variants", *words):
    return site.install(
        "uv",
        *("demo", f"--index-url={site.url}/{channel}", "--preview-features=wheel-variants", *words),
        NV_VARIANT_PROVIDER_FORCE_CUDA_DRIVER_VERSION=cuda,
        NV_VARIANT_PROVIDER_FORCE_SM_ARCH=gpu,
    )


@pytest.mark.parametrize(
    ("cuda", "gpu", "expected"),
    [
        ("12.2", "9.0", {"demo": "1.0+cu128", "runtime": "12"}),
        ("13.0", "9.0", {"demo": "1.0+cu130.hopper", "runtime": "13"}),
        ("13.2", "12.0", {"demo": "1.0+cu130.blackwell", "runtime": "13"}),
        ("13.0", "8.9", {"demo": "1.0+cu128", "runtime": "12"}),
        ("11.8", "8.0", {"demo": "1.0"}),
    ],
)
def test_uv_chooses_by_driver_and_gpu(release, cuda, gpu, expected):
    links = f"--find-links={release.folder / 'more'}"
    assert on_machine(release, cuda, gpu, "variants", links) == expected


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_installer_without_variants_gets_the_plain_wheel(release, installer):
    index = f"--index-url={release.url}/variants"
    assert release.install(installer, "demo", index) == {"demo": "1.0"}


def test_a_variant_is_a_sound_wheel_with_the_same_code(release):
    for variant in release.out.glob("variants/*.whl"):
        with WheelFile.open(variant) as wheel:
            wheel.validate_record()
    built, published = (
        {
            zipfile.ZipFile(wheel).read("demo/_gpu.so")
            for wheel in wheels
            if "rocm" not in wheel.name
        }
        for wheels in (release.dist.glob("*.whl"), release.out.glob("variants/*.whl"))
    )
    assert published == built


def test_each_torch_has_its_own_variants_and_a_later_run_adds_to_them(site):
    for torch in ("2.11", "2.14"):
        for_torch(site.dist, "cu130", torch)
    site.publish("--variants")
    before = {path: data for path, data in site.files().items() if ".whl" in path}
    shutil.rmtree(site.dist)
    for_torch(site.dist, "cu128", "2.11", cuda=128)
    site.publish("--variants")
    assert before.items() <= site.files().items()
    for cuda, toolkit in [("12.8", "cu128"), ("13.0", "cu130")]:
        installed = on_machine(site, cuda, "9.0", "variants-torch2.11", "--no-deps")
        assert installed == {"demo": f"1.0+{toolkit}torch2.11"}


@pytest.mark.parametrize(
    ("targets", "options", "cuda", "values"),
    [
        ("sm_86 sm_90a", {"cuda": 128}, "12.0", "86_real 90_real"),
        ("sm_100a sm_120a", {}, "13.0", "120_real"),  # 100_real would match 10.3 too
        ("sm_100a sm_103a", {}, "13.0", "100_real 103_real"),
        ("sm_90 compute_90", {}, "13.0", "90_real 90_virtual 100_virtual 120_virtual"),
        ("sm_90 compute_90", {"isa": (9, 2)}, "13.0", "90_real"),  # its PTX needs CUDA 13.2
        ("compute_100", {"isa": (9, 2)}, "13.2", "100_virtual 120_virtual"),
    ],
)
def test_a_variant_claims_only_what_its_code_runs_on(site, targets, options, cuda, values):
    proven_wheel(site.dist, "1.0", targets, **options)
    site.publish("--variants")
    listing = json.loads((site.out / "variants/demo-1.0-variants.json").read_text())
    [properties] = (each["nvidia"] for each in listing["variants"].values())
    assert properties["cuda_version_lower_bound"] == [cuda]
    assert set(properties["sm_arch"]) == set(values.split())


@pytest.mark.parametrize("targets", ["sm_100a", ""])
def test_a_wheel_that_no_property_describes_is_named(site, targets):
    proven_wheel(site.dist, targets=targets)
    assert "gets no variant" in site.publish("--variants").err
    assert not list(site.out.glob("variants/*-variants.json"))


def test_the_plain_wheel_is_not_a_build_for_a_few_targets(site):
    proven_wheel(site.dist, "1.0", "sm_80 sm_90a gfx942")
    proven_wheel(site.dist, "1.0+sm80.gfx942", "sm_80 gfx942")
    site.publish("--variants")
    assert site.install("pip", "demo", f"--index-url={site.url}/variants") == {"demo": "1.0"}


@pytest.mark.parametrize(
    ("processor", "cuda", "gpu", "expected"),
    [
        ("aarch64", "13.0", "12.1", "1.0+cu130.arm"),
        ("aarch64", "12.8", "9.0", "1.0+cu128.arm"),
        ("x86_64", "13.0", "9.0", "1.0+cu128"),  # the better variant is for another processor
    ],
)
def test_uv_chooses_among_the_variants_for_its_processor(site, processor, cuda, gpu, expected):
    arm = "py3-none-manylinux_2_28_aarch64"
    proven_wheel(site.dist, "1.0+cu130.arm", "sm_90a sm_120f", name="Demo", tags=arm)
    proven_wheel(site.dist, "1.0+cu128.arm", "sm_90a", cuda=128, name="Demo", tags=arm)
    proven_wheel(site.dist, "1.0+cu128", "sm_90a", cuda=128, name="Demo")
    proven_wheel(site.dist, "1.0", "sm_80 gfx942", name="Demo")
    site.publish("--variants")
    machine = f"--python-platform={processor}-manylinux_2_28"
    assert on_machine(site, cuda, gpu, "variants", machine) == {"Demo": expected}
