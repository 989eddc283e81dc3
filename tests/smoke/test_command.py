"""A wheel's own test command, on fake drivers: what earns `ran`, and what does not."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from manygpu.binary import read_binary
from manygpu.records.report import read_report
from manygpu.smoke import command as commands
from manygpu.smoke.launches import find_recorder
from support import made_up
from support.command_line import manygpu
from support.foreign_wheel import ForeignWheel

CUDA, ROCM = "demo/_cuda.so", "demo/_rocm.so"
KERNELS = ("scale", "shift", "unused")
MACHINES = {
    CUDA: ("FAKE_NVIDIA", "90", "sm_90a"),
    ROCM: ("FAKE_AMD", "gfx942:sramecc+:xnack-", "gfx942"),
}


@pytest.fixture
def install(tmp_path, fake_drivers, fake_library, monkeypatch):
    """Installs the wheel, on a machine with two GPUs for its library `name`."""

    def install(name=CUDA, *cuda_code):
        cuda_code = cuda_code or [made_up.fatbin("sm_80 sm_90a compute_80", KERNELS)]
        rocm_code = made_up.bundle("gfx942 gfx1100", KERNELS)
        libraries = {CUDA: fake_library(*cuda_code), ROCM: fake_library(rocm_code)}
        wheel = ForeignWheel(tmp_path, libraries)
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(wheel.site)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(fake_drivers), prepend=os.pathsep)
        monkeypatch.setenv(*MACHINES[name][:2])
        for variable in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
            monkeypatch.delenv(variable, raising=False)
        return wheel

    return install


def launch(library, *kernels, way="plain", first=""):
    calls = [f"ctypes.CDLL({str(library)!r}).run(b'{name}', b'{way}')" for name in kernels]
    return shlex.join(["python", "-S", "-c", "\n".join(["import ctypes", first, *calls])])


@pytest.mark.parametrize("name", MACHINES)
def test_distinct_kernels_of_all_processes_are_counted(install, name):
    wheel = install(name)
    library = wheel.site / name
    command = f"{launch(library, 'scale', 'scale')} && {launch(library, 'shift', way='graph')}"
    outcome = wheel.smoke(command)
    assert (outcome.status, wheel.proven) == (0, {(name, MACHINES[name][2]): 2})
    assert "ran 2 of 3 kernels" in outcome.out
    assert command in outcome.err


@pytest.mark.parametrize("name", MACHINES)
def test_a_kernel_that_did_not_run_to_its_end_earns_nothing(install, name):
    wheel = install(name)
    ways = ("refused", "faulting", "unfinished", "unused graph", "disabled graph")
    outcome = wheel.smoke("\n".join(launch(wheel.site / name, "scale", way=way) for way in ways))
    assert (outcome.status, wheel.proven) == (1, {})
    assert "passed but ran none of the wheel's kernels\n  it ran no kernel at all" in outcome.out


@pytest.mark.parametrize("name", MACHINES)
def test_another_librarys_kernel_of_the_same_name_earns_nothing(install, tmp_path, name):
    wheel = install(name)
    other = shutil.copy(wheel.site / name, tmp_path / "libother.so")
    outcome = wheel.smoke(
        launch(other, "scale", first=f"ctypes.CDLL('{wheel.site / name}')"), "--json"
    )
    assert (outcome.status, wheel.proven) == (1, {})
    assert outcome.json["results"][0]["detail"].endswith(f"came from {other}")


def test_a_hip_template_counts_for_the_library_that_registered_it_first(install, tmp_path):
    wheel = install(ROCM)
    other = shutil.copy(wheel.site / ROCM, tmp_path / "libother.so")
    first = f"ctypes.CDLL('{other}', ctypes.RTLD_GLOBAL)"
    assert wheel.smoke(launch(wheel.site / ROCM, "scale", "shift", first=first)).status == 0
    assert wheel.proven == {(ROCM, "gfx942"): 1}


@pytest.mark.parametrize(
    ("variables", "prefix", "proven"),
    [
        ({"FAKE_NVIDIA": "120"}, "", ["compute_80"]),
        ({}, "CUDA_FORCE_PTX_JIT=1", ["compute_80"]),
        ({"CUDA_FORCE_PTX_JIT": "1"}, "", ["sm_90a"]),
        ({"FAKE_NVIDIA": "120", "FAKE_PTX_VERSION": "120"}, "", []),
        ({}, "FAKE_NVIDIA=80", []),
    ],
)
def test_only_the_code_that_this_gpu_ran_is_proven(install, monkeypatch, variables, prefix, proven):
    wheel = install()
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    outcome = wheel.smoke(f"{prefix} {launch(wheel.site / CUDA, 'scale')}")
    assert (outcome.status, [target for _, target in wheel.proven]) == (int(not proven), proven)


def test_a_source_file_with_only_ptx_does_not_prove_the_others_machine_code(install):
    units = made_up.fatbin("sm_90a compute_80", ["shift"]), made_up.fatbin("compute_80", ["scale"])
    wheel = install(CUDA, *units)
    assert wheel.smoke(launch(wheel.site / CUDA, "scale")).status == 0
    assert wheel.proven == {(CUDA, "compute_80"): 1}


def test_a_failure_on_one_gpu_takes_the_evidence_back(install):
    wheel = install()
    command = launch(wheel.site / CUDA, "scale")
    assert (wheel.smoke(command).status, len(wheel.proven)) == (0, 1)
    outcome = wheel.smoke(
        f'{command}; echo "on $CUDA_VISIBLE_DEVICES"\n[ $CUDA_VISIBLE_DEVICES = 0 ]\ntrue'
    )
    assert (outcome.status, wheel.proven) == (1, {})
    assert "exited with status 1\n  on 1" in outcome.out


def test_a_command_is_shown_with_its_own_lines(install):
    lines = install().smoke("if true; then\n  true\nfi").out.splitlines()
    assert lines[:3] == ["Test command: if true; then", " " * 16 + "true", " " * 14 + "fi"]


def test_a_pipe_does_not_hide_a_failure(install):
    wheel = install()
    outcome = wheel.smoke(f"{launch(wheel.site / CUDA, 'scale')}; (exit 4) | tee log")
    assert (outcome.status, wheel.proven) == (1, {})
    assert "exited with status 4" in outcome.out


@pytest.mark.parametrize(
    ("name", "variable"), [(CUDA, "CUDA_VISIBLE_DEVICES"), (ROCM, "HIP_VISIBLE_DEVICES")]
)
def test_each_run_sees_one_of_the_visible_gpus(install, monkeypatch, name, variable):
    wheel = install(name)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    lines = wheel.smoke(f"echo saw ${variable}").err.splitlines()
    assert [line for line in lines if line.startswith("saw")] == ["saw 5", "saw 3"]


def test_the_command_starts_in_an_empty_folder_with_this_python(install, tmp_path):
    wheel, project = install(), tmp_path / """it's "a" $(touch x) `b`; c"""
    project.mkdir()
    command = """printf '%s\\n' {project}/t "{package}/t" 'at {project}' "[$(ls -A)]"
        python -c 'import sys; print(sys.prefix)'"""
    lines = wheel.smoke(command, "--project", project).err.splitlines()
    assert lines[-5:] == [f"{project}/t", f"{project}/t", f"at {project}", "[]", sys.prefix]


def test_the_recorder_leaves_the_loaders_answers_as_they_were(install):
    script = """
import ctypes
program = ctypes.CDLL(None)
program.dlsym.restype, program.dlsym.argtypes = ctypes.c_void_p, (ctypes.c_void_p, ctypes.c_char_p)
print("found", hasattr(program, "hipLaunchKernel"), program.dlsym(None, b"cuInit"), end=" ")
print(bool(program.dlsym(None, b"ffi_call")))  # in the caller's scope alone
"""
    assert "found False None True" in install().smoke(f"python -c '{script}'").err.splitlines()


def test_the_recorder_is_installed_and_is_not_taken_for_gpu_code():
    assert not read_binary(find_recorder()).unread


def test_with_no_gpu_the_command_does_not_start(install, monkeypatch, tmp_path):
    wheel = install()
    monkeypatch.delenv("FAKE_NVIDIA")
    outcome = wheel.smoke("touch {project}/started")
    assert (outcome.status, (tmp_path / "started").exists()) == (3, False)
    assert "this machine has no AMD or NVIDIA GPU" in outcome.out


def test_a_gpu_without_code_is_not_run(install, monkeypatch):
    wheel = install()
    monkeypatch.setenv("FAKE_NVIDIA", "75")
    outcome = wheel.smoke("true")
    assert (outcome.status, outcome.out.count("the wheel has no code for Fake NVIDIA")) == (3, 1)


def test_missing_requirements_are_named(install):
    requires = ["pytest", "numpy<1", "no-such-package", "other; python_version < '3'"]
    outcome = install().smoke("true", requires=requires)
    assert outcome.status == 3
    assert "needs numpy<1, no-such-package; install" in outcome.out


def test_another_wheels_libraries_are_refused(install):
    wheel = install()
    (wheel.site / ROCM).write_bytes(b"another build")
    outcome = wheel.smoke("true")
    assert outcome.status == 2
    assert "another wheel, as library demo/_rocm.so" in " ".join(outcome.err.split())


def test_a_command_that_replaces_the_library_earns_nothing(install):
    wheel = install()
    library = wheel.site / CUDA
    outcome = wheel.smoke(f"echo >> {library}; {launch(library, 'scale')}")
    assert (outcome.status, wheel.proven) == (1, {})
    assert "replaced the wheel's libraries" in outcome.out


def test_a_report_with_no_test_says_what_is_missing(install):
    outcome = manygpu("smoke", "--record", install().report)
    assert outcome.status == 2
    assert "build it with a test-command" in " ".join(outcome.err.split())


def test_a_sandbox_can_write_only_its_folder_and_the_notes(install, tmp_path):
    wheel, writable = install(), []

    def run(argv, *, mounts, env, cwd, on_line):
        writable.append({mount.path for mount in mounts if mount.writable})
        assert writable[-1] == {cwd, Path(env["MANYGPU_LAUNCH_LOG"])}
        return 5

    report = read_report(wheel.report)
    test = commands.TestCommand(report, "true", Path(sys.executable), wheel.site, tmp_path, run)
    results = commands.run_test_command(test, commands.plan_test_command(report), print)
    assert [(each.status, each.libraries) for each in results] == [("failed", (CUDA,))] * 2
    assert writable[0].isdisjoint(writable[1])
