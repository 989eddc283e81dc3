"""ccache puts this before any compiler whose object it lacks."""

from pathlib import Path

from . import clang, nvcc, slots


def main(compiler: str, *words: str) -> None:
    if Path(compiler).name == "nvcc":
        nvcc.start(compiler, list(words))
    elif Path(compiler).name.startswith("clang") and "-c" in words:
        clang.start(compiler, list(words))
    else:
        slots.main(compiler, *words)
