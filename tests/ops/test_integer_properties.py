"""The integer operations are exact at any shape, stride and alignment."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from manygpu.ops.cases import int8_matmul, minmax_relu
from manygpu.ops.cases.integers import random_integers

quick = settings(
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
STEPS = st.sampled_from([1, 1, 2, -1])
OFFSETS = st.sampled_from([0, 0, 1, 16])


@st.composite
def views(draw, shape, dtype):
    steps = [draw(STEPS) for _ in shape]
    whole = tuple(extent * abs(step) for extent, step in zip(shape, steps, strict=True))
    values = random_integers(whole, dtype, seed=draw(st.integers(0, 99)))
    return values.copy(draw(st.sampled_from("CF")))[tuple(slice(None, None, by) for by in steps)]


@quick
@given(
    rows=st.integers(1, 70),
    columns=st.integers(1, 70),
    depth=st.integers(1, 150) | st.sampled_from([16, 64, 528]),
    offsets=st.tuples(OFFSETS, OFFSETS),
    data=st.data(),
)
def test_int8_matmul(place, rows, columns, depth, offsets, data):
    a, b = (data.draw(views(shape, "int8")) for shape in ((rows, depth), (depth, columns)))
    int8_matmul.check(place, a, b, offsets)


@quick
@given(
    shape=st.lists(st.integers(1, 11), min_size=1, max_size=3),
    dtype=st.sampled_from(minmax_relu.INTEGER_TYPES),
    offsets=st.tuples(OFFSETS, OFFSETS, OFFSETS),
    data=st.data(),
)
def test_minmax_relu(place, shape, dtype, offsets, data):
    minmax_relu.check(place, [data.draw(views(shape, dtype)) for _ in range(3)], offsets)
