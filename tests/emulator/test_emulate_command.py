"""`manygpu emulate` itself: what it starts, and its exit status."""

import os
import shlex
import subprocess
import sys

import pytest

from manygpu.emulator.native import library_path
from support.command_line import manygpu

SOURCE = """
#include <hip/hip_runtime.h>
__global__ void say(int number) { printf("%d in waves of %d\\n", number * FACTOR, int(warpSize)); }
int main(int count, char**) { say<<<1, 1>>>(count); return hipDeviceSynchronize() + 5; }
"""
OPENS_A_PLUGIN = """
#include <dlfcn.h>
int main() { return dlopen("one.so", RTLD_NOW) ? 5 : 6; }
"""
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}  # it needs ptrace, which a container may lack
USES_HIPCUB = """
#include <hipcub/block/block_scan.hpp>
__global__ void scan(int* out) {
  using Scan = hipcub::BlockScan<int, 256>;
  __shared__ Scan::TempStorage storage;
  Scan(storage).InclusiveSum(1, out[threadIdx.x]);
}
int main() {
  int* out;
  if (hipMallocManaged(&out, 1024)) return 9;
  scan<<<2, 256>>>(out);
  return hipDeviceSynchronize() ? 9 : out[199];
}
"""


@pytest.fixture
def bugs(program):
    return program("bugs", "gfx942")


@pytest.mark.toolchain
def test_a_source_is_compiled_and_gets_its_arguments(emulate_command, tmp_path):
    (tmp_path / "my program.hip").write_text(SOURCE)
    outcome = emulate_command("gfx90a", "--flags=-DFACTOR=7", "my program.hip", "--target", "x")
    assert (outcome.status, outcome.out) == (5, "21 in waves of 64\n")


@pytest.mark.full
def test_a_source_may_use_rocms_header_libraries(emulate_command, tmp_path):
    (tmp_path / "scan.hip").write_text(USES_HIPCUB)
    outcome = emulate_command("gfx1100", "scan.hip")
    assert (outcome.status, "not found" in outcome.err) == (200, False)


@pytest.mark.toolchain
def test_a_source_that_does_not_compile_is_bad_input(emulate_command, tmp_path):
    (tmp_path / "bad.hip").write_text("#error on purpose")
    outcome = emulate_command("gfx90a", "--flags=-nogpuinc", "bad.hip")
    assert outcome.status == 2
    assert "on purpose" in outcome.err


@pytest.mark.toolchain
@pytest.mark.parametrize(("case", "status"), [("exit-7", 7), ("abort", 134)])
def test_the_programs_status_is_passed_on(emulate_command, bugs, case, status):
    outcome = emulate_command("gfx942", "--", bugs, case)
    assert outcome.status == status
    assert "no kernel ran" in outcome.err


@pytest.mark.toolchain
def test_a_fault_in_a_grandchild_counts(emulate_command, bugs):
    script = f"import os; os.system({shlex.join([str(bugs), 'overrun'])!r}); print(input())"
    outcome = emulate_command("gfx942", sys.executable, "-c", script, input="typed\n")
    assert (outcome.status, outcome.out) == (1, "typed\n")


@pytest.mark.toolchain
def test_a_runner_that_keeps_only_the_library_path_has_the_gpu(emulate_command, bugs):
    script = 'env -i LD_LIBRARY_PATH="$LD_LIBRARY_PATH" "$0" overrun'
    outcome = emulate_command("gfx942", "sh", "-c", script, bugs)
    assert [finding["kind"] for finding in outcome.json["findings"]] == ["out-of-bounds"]


@pytest.mark.toolchain
def test_a_program_built_for_another_gpu_fails(emulate_command, bugs):
    outcome = emulate_command("gfx1100", bugs, "overrun")
    assert outcome.status == 1
    assert "no code for gfx1100, only for gfx942" in outcome.err


@pytest.mark.toolchain
@pytest.mark.parametrize(
    "name",
    ["libamdhip64.so", "libamdhip64.so.6", "libamdhip64.so.7", "/opt/rocm/lib/libamdhip64.so.7"],
)
def test_a_runtime_that_is_opened_by_name_or_path_is_the_emulator(emulate_command, name):
    script = f"""
from ctypes import *
name = create_string_buffer(64)
CDLL({name!r}).hipDeviceGetName(name, 64, 0)
print(name.value.decode())
"""
    assert emulate_command("gfx1201", sys.executable, "-Sc", script).out == "emulated gfx1201\n"


@pytest.mark.toolchain
@pytest.mark.parametrize("flag", ["-O0", "-fsanitize=address"])
def test_a_program_opens_its_other_libraries_as_before(emulate_command, tmp_path, flag):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "main.cpp").write_text(OPENS_A_PLUGIN)
    compiler = ["c++", "main.cpp", "-ldl"]
    subprocess.run([*compiler, "-shared", "-fPIC", "-oplugins/one.so"], cwd=tmp_path, check=True)
    # The sanitizer's own dlopen loses a RUNPATH, but not an RPATH.
    tags = "--enable-new-dtags" if flag == "-O0" else "--disable-new-dtags"
    linking = f"-Wl,{tags},-rpath,$ORIGIN/plugins"
    subprocess.run([*compiler, flag, linking, "-omain"], cwd=tmp_path, check=True)
    assert emulate_command("gfx942", "main", env={**os.environ, **NO_LEAK_CHECK}).status == 5


@pytest.mark.toolchain
def test_the_runtime_may_be_loaded_after_the_c_library(emulate_command, tmp_path):
    (tmp_path / "main.cpp").write_text("int main() { return 5; }")
    compiler = ["c++", "main.cpp", "-Wl,--no-as-needed"]
    subprocess.run([*compiler, "-shared", library_path(), "-oone.so"], cwd=tmp_path, check=True)
    linking = ["./one.so", "-ldl", "-Wl,--allow-shlib-undefined", "-omain"]
    subprocess.run([*compiler, *linking], cwd=tmp_path, check=True)
    assert emulate_command("gfx942", "env", "-u", "LD_PRELOAD", "./main").status == 5


@pytest.mark.toolchain
@pytest.mark.parametrize(("versions", "status"), [("hip_4.2", 3), ("", 5)])
def test_hiprtc_is_lacking_unless_linked_apart(emulate_command, tmp_path, versions, status):
    library = "libamdhip64.so.6" if versions else "libhiprtc.so.6"
    (tmp_path / "rtc.c").write_text("int hiprtcVersion() { return 5; }")
    (tmp_path / "main.c").write_text("int hiprtcVersion(); int main() { return hiprtcVersion(); }")
    (tmp_path / "map").write_text(versions + " { global: *; };")
    script = f"""
        cc -shared -fPIC rtc.c -Wl,--version-script=map,-soname,{library} -o {library}
        cc main.c {library} -Wl,-z,now,-rpath,'$ORIGIN' -o main
    """
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    assert emulate_command("gfx942", "./main").status == status


@pytest.mark.toolchain
def test_a_bundle_of_spirv_is_something_that_the_emulator_lacks(emulate_command):
    script = """
import ctypes, struct
name = b"hip-spirv64-amd-amdhsa--amdgcnspirv"
bundle = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("4Q", 1, 0, 0, len(name)) + name
ctypes.CDLL("libamdhip64.so").hipModuleLoadData(ctypes.byref(ctypes.c_void_p()), bundle)
"""
    outcome = emulate_command("gfx942", sys.executable, "-Sc", script)
    assert (outcome.status, "cannot compile SPIR-V" in outcome.err) == (3, True)


@pytest.mark.toolchain
@pytest.mark.parametrize("name", ["INT", "TERM", "HUP"])
def test_a_stop_signal_goes_to_the_program_and_the_report_is_written(emulate_command, bugs, name):
    script = f'trap "echo tidied; exit 0" {name}; "$0" overrun; kill -{name} $PPID; '
    script += "for second in 1 2 3 4 5 6 7 8 9; do sleep 1; done"
    options = {"prefix": ["env", "--default-signal"], "start_new_session": True}  # undoes nohup
    outcome = emulate_command("gfx942", "sh", "-c", script, bugs, **options)
    assert (outcome.status, outcome.out, len(outcome.json["findings"])) == (1, "tidied\n", 1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--target=sm_90", "true"], "sm_90 cannot be emulated"),
        (["--target=gfx942"], "name a program"),
        (["--target=gfx942", "no-such-program"], "nor a command on PATH"),
        (["--target=gfx942", __file__], "run it as `python"),
        (["--target=gfx942", "--flags=-O1", "true"], "compiled already"),
        (["--target=gfx942", "--json=/", "true"], "cannot write /"),
        (["--target=gfx942", "--instruction-limit=0", "true"], "out of range"),
    ],
)
def test_bad_input(words, message):
    outcome = manygpu("emulate", *words)
    assert (outcome.status, message in outcome.err) == (2, True)
