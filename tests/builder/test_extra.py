import subprocess
import sys

from support.projects import TINY

WITHOUT_THE_EXTRA = """
import sys
extra = "abi3audit auditwheel cibuildwheel installer rattler requests unearth uv wheel yaml"
sys.modules.update(dict.fromkeys(extra.split()))
from manygpu.cli import main
sys.exit(main(sys.argv[1:]))
"""


def test_a_build_without_the_extra_asks_for_it(tmp_path):
    argv = [sys.executable, "-c", WITHOUT_THE_EXTRA, "build", TINY, "--output-dir", tmp_path]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 3, done.stderr
    assert "install manygpu with its build extra" in " ".join(done.stderr.split())
