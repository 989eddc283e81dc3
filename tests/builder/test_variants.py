import pytest
from packaging.version import Version

from manygpu.builder.matrix import load_matrix
from manygpu.builder.variants import choose_variant
from support.projects import TINY


@pytest.mark.parametrize(
    ("targets", "label"),
    [
        (None, None),
        ("gfx1100 gfx942 9.0a 8.0", None),
        ("gfx1100,gfx942", "rocm"),
        ("sm_80 sm_90a", "cuda"),
        ("gfx1151", "gfx1151"),
        ("gfx942 sm_80", "sm80.gfx942"),
        ("gfx90a:xnack+", "gfx90axnack"),
        ("gfx90a:xnack-", "gfx90anoxnack"),
        ("gfx11-generic", "gfx11generic"),
    ],
)
def test_only_the_whole_matrix_has_no_label(targets, label):
    assert choose_variant(load_matrix(TINY), targets).label == label


def test_long_lists_get_short_labels_that_differ():
    lists = [f"gfx906 gfx908 gfx90a gfx950 {last}" for last in ("gfx1030", "gfx1200")]
    first, second = (choose_variant(load_matrix(TINY), each).label for each in lists)
    assert first != second
    assert Version(f"1+{first}").local == first
    assert len(first) < 20
