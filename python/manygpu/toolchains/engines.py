"""Choosing an engine."""

from manygpu.toolchains.engine import Engine
from manygpu.toolchains.environment import Environment, Mount, Progress
from manygpu.toolchains.local import LocalEngine

__all__ = ["ENGINE_CHOICES", "Engine", "Environment", "Mount", "choose_engine"]

ENGINE_CHOICES = ("auto", "docker", "podman", "local")


def choose_engine(choice: str, progress: Progress) -> Engine:
    return LocalEngine("it was asked for")
