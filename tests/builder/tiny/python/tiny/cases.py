from types import SimpleNamespace

import numpy as np

import tiny


def _case(function, factor, requires=()):
    def run(place):
        values = np.linspace(0.25, 3.5, 40, dtype=np.float32)
        array = place.upload(values)
        tiny.apply(function, array)
        np.testing.assert_allclose(place.download(array), values * factor, rtol=1e-6)

    return SimpleNamespace(name=function, size="small", requires=requires, run=run)


def cases():
    return [_case("scale", 2.5), _case("negate", -1, requires=("mfma",))]
