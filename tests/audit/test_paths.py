import pytest

from manygpu.checks.audit import audit_wheel
from support.made_up import wheel


@pytest.mark.parametrize("path", ["../out.py", "demo/../../out.py", "/etc/out.py"])
def test_a_path_outside_the_wheel_fails(tmp_path, path):
    assert audit_wheel(wheel(tmp_path, {"demo/a..b.py": b"", path: b""})).problems == [
        f"{path} lies outside the wheel's own folders; pack the wheel again"
    ]


def test_two_files_for_one_path_fail(tmp_path):
    assert audit_wheel(wheel(tmp_path, {"demo/a.py": b"1", "./demo/a.py": b"2"})).problems == [
        "demo/a.py is in the wheel 2 times; pack the wheel again"
    ]
