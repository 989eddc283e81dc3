import pytest

from manygpu import Target, parse_targets
from manygpu.arch.requirements import check_buildable, check_together
from manygpu.errors import BadInputError


@pytest.mark.parametrize(
    ("name", "tool", "refused", "accepted", "message"),
    [
        ("9.0", "cuda", (11, 7), (11, 8), "CUDA 11.8"),
        ("9.0a", "cuda", (11, 8), (12, 0), "CUDA 12.0"),
        ("12.0a", "cuda", (12, 6), (12, 8), "CUDA 12.8"),
        ("10.3a", "cuda", (12, 8), (12, 9), "CUDA 12.9"),
        ("compute_100f", "cuda", (12, 8), (12, 9), "CUDA 12.9"),
        ("11.0f", "cuda", (12, 9), (13, 0), "CUDA 13.0"),
        ("10.7", "cuda", (13, 3), (13, 4), "CUDA 13.4"),
        ("sm_101", "cuda", (13, 0), (12, 9), "now sm_110$"),
        ("compute_101a", "cuda", (13, 4), (12, 8), "now compute_110a$"),
        ("gfx950", "clang", 19, 20, "clang 20"),
        ("gfx1201", "clang", 17, 18, "clang 18"),
        ("gfx940", "clang", 22, 19, "gone from clang"),
        ("gfx11-generic", "code_object", 5, 6, "code object v6 and ROCm 6.4"),
    ],
)
def test_the_version_needed_is_named(name, tool, refused, accepted, message):
    target = Target.parse(name)
    check_buildable(target, **{tool: accepted})
    with pytest.raises(BadInputError, match=message):
        check_buildable(target, **{tool: refused})


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sm_70", "start at sm_75"),
        ("gfx803", "not in the catalog"),
        ("gfx9420", "did you mean .*gfx942"),
        ("gfx1151:xnack-", "no xnack setting"),
    ],
)
def test_what_no_toolchain_builds(name, message):
    with pytest.raises(BadInputError, match=message):
        check_buildable(Target.parse(name))


@pytest.mark.parametrize(
    ("refused", "accepted", "message"),
    [
        ("100f 90 100", "100 100a 103f compute_100f compute_100", "sm_100 beside sm_100f"),
        ("gfx90a gfx90a:xnack+", "gfx90a:xnack- gfx90a:xnack+ gfx942", "one of them sets xnack"),
        ("gfx942:sramecc+:xnack+ gfx942:xnack-", "gfx942 gfx9-4-generic:xnack+", "sets sramecc"),
    ],
)
def test_pairs_that_the_compiler_refuses(refused, accepted, message):
    check_together(parse_targets(accepted))
    with pytest.raises(BadInputError, match=message):
        check_together(parse_targets(refused))
