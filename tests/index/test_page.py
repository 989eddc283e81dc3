"""The page for people, in Firefox."""

import os

import pytest
from selenium import webdriver
from selenium.webdriver.support.select import Select

from manygpu.toolchains.components import component_named
from manygpu.toolchains.store import unpacked
from support.proven_wheels import for_torch, proven_wheel

pytestmark = pytest.mark.toolchain

MARKUP = '</script><img src=x onerror="document.title=1"><!-- {{script}} &amp;'


@pytest.fixture(scope="module")
def firefox():
    folder = unpacked(component_named("firefox"), print)
    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    options.binary_location = str(folder / "bin/FirefoxApp/firefox")
    env = {**os.environ, "LD_LIBRARY_PATH": str(folder / "lib")}
    service = webdriver.FirefoxService(str(folder / "bin/geckodriver"), env=env)
    with webdriver.Firefox(options, service) as browser:
        yield browser


class Page:
    def __init__(self, browser, site):
        self.browser = browser
        site.publish()
        browser.get(f"{site.url}/")

    def choose(self, **choices):
        for name, text in choices.items():
            Select(self.browser.find_element("id", name)).select_by_visible_text(text)
        return self

    def texts(self, selector):
        return [each.text for each in self.browser.find_elements("css selector", selector)]

    @property
    def offered(self):
        return [title.removeprefix("demo 1.0+") for title in self.texts("article h2")]


def test_the_choices_lead_to_the_wheel_that_fits(firefox, site):
    for python in ("cp312", "cp313"):
        tags = f"{python}-{python}-manylinux_2_28_x86_64"
        for_torch(site.dist, "cu130", "2.11", "sm_80 sm_90a compute_80", tags=tags)
    for_torch(site.dist, "cu128", "2.11", "sm_80 sm_120", cuda=128)
    for_torch(site.dist, "cu130", "2.14stable", tags="cp312-abi3-manylinux_2_28_x86_64")
    for_torch(site.dist, "rocm7.2", "2.11")
    for_torch(site.dist, "rocm7.2", "2.11", release="2.0rc1")
    page = Page(firefox, site)
    assert page.texts("#answer") == [
        "Choose your GPU to get the command that installs the right wheel."
    ]
    for choices, offered in [
        ({"gpu": "H100", "torch": "2.11", "python": "3.12"}, ["cu130torch2.11"]),
        ({"gpu": "A100"}, ["cu130torch2.11", "cu128torch2.11"]),
        ({"gpu": "RTX 5090"}, ["cu128torch2.11", "cu130torch2.11"]),  # machine code before PTX
        ({"gpu": "MI300X"}, ["rocm7.2torch2.11"]),
        ({"gpu": "T4"}, []),
        ({"gpu": "H100", "python": "3.14"}, []),
        ({"torch": "later"}, ["cu130torch2.14stable"]),
        ({"python": "3.11"}, []),
    ]:
        assert page.choose(**choices).offered == offered, choices
    assert page.texts("#answer")[0].startswith("No wheel for x86_64 fits")


def test_a_card_that_is_sold_with_an_arm_processor_gets_only_its_wheel(firefox, site):
    proven_wheel(site.dist, "1.0", "sm_90a sm_120f gfx942")
    page = Page(firefox, site).choose(gpu="DGX Spark")
    assert page.texts("#answer")[0].startswith("No wheel for aarch64 fits")
    proven_wheel(site.dist, "1.0", "sm_90a sm_120f", tags="py3-none-manylinux_2_28_aarch64")
    page = Page(firefox, site)
    for choices, processor in [
        ({"gpu": "GH200"}, "aarch64"),
        ({"gpu": "H100"}, "x86_64"),
        ({"processor": "aarch64"}, "aarch64"),
    ]:
        [command] = page.choose(**choices).texts("pre")
        assert f"_{processor}.whl#" in command, choices


def test_a_project_offers_its_own_torches_and_its_whole_wheel_first(firefox, site):
    for_torch(site.dist, "cu130", "2.11stable")
    for_torch(site.dist, "cu132", "2.16", name="other")
    for version, targets in {"1.0": "sm_80 sm_90a", "1.0+sm90a": "sm_90a"}.items():
        proven_wheel(site.dist, version, targets, name="plain")
    page = Page(firefox, site)
    assert page.texts("#torch option") == ["2.11", "later"]
    assert page.choose(project="plain", gpu="H100").offered == ["plain 1.0", "plain 1.0+sm90a"]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_its_commands_install_that_wheel_and_replace_another_vendors_torch(
    firefox, site, installer
):
    for_torch(site.dist, "rocm7.2", "2.11", "gfx942")
    for_torch(site.dist, "rocm7.2", "2.14", "gfx942")
    proven_wheel(site.dist, "1.0", "gfx942", name="plain", metadata=["Requires-Dist: shared"])
    proven_wheel(site.dist, "3.0", "sm_80 gfx942", name="shared")
    proven_wheel(site.dist, "2.11.0+rocm7.2", "gfx942", name="torch")
    page = Page(firefox, site).choose(gpu="MI300X", torch="2.11", installer=installer)
    commands = "\n".join(page.texts("pre") + page.choose(project="plain").texts("pre"))
    assert "'torch==2.11.*' --index-url https://download.pytorch.org/whl/rocm7.2\n" in commands

    for_nvidia = proven_wheel(site.folder / "pypi", "2.11.0", name="torch")
    program = {"pip": "pip", "uv": "uv pip"}[installer]
    commands = commands.replace("https://download.pytorch.org/whl", site.url)
    assert site.run_in_new_environment(f"{program} install {for_nvidia}\n{commands}") == {
        "torch": "2.11.0+rocm7.2",
        "demo": "1.0+rocm7.2torch2.11",
        "plain": "1.0",
        "shared": "3.0",
    }


def test_each_targets_evidence_is_shown_and_a_failure_withdraws_the_command(firefox, site):
    proven_wheel(site.dist, evidence="ran", launched=1)
    page = Page(firefox, site).choose(gpu="RTX 4090")
    assert page.texts("tr")[1:] == [
        "sm_80 (your GPU) ran 1 of 2 ran demo/_gpu.so",
        "sm_90a inspected 2 demo/_gpu.so",
    ]
    proven_wheel(site.dist, failed="gpu")
    page = Page(firefox, site).choose(gpu="RTX 4090")
    assert (page.texts("pre"), page.texts("tr.yours td")[1]) == ([], "failed its test")
    assert len(page.choose(gpu="H100").texts("pre")) == 1


def test_a_wheels_text_stays_text(firefox, site):
    proven_wheel(site.dist, metadata=[f"Summary: {MARKUP}"], library="<b>bold.so")
    page = Page(firefox, site).choose(gpu="H100")
    assert page.texts("article p")[0] == MARKUP
    assert page.texts("tr.yours td")[-1] == "demo/<b>bold.so"
    assert (page.texts("img, b"), firefox.title) == ([], "GPU wheels")
