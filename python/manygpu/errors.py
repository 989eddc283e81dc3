"""Errors that the command line prints as a sentence, each with its exit status.

A message gives the bad value, the cause and the next step.
"""


class ManygpuError(Exception):
    exit_status: int


class CheckFailedError(ManygpuError):
    """The work ran, and what it checked or compiled is wrong."""

    exit_status = 1


class BadInputError(ManygpuError, ValueError):
    """An argument, a setting or a file is not valid."""

    exit_status = 2


class CannotRunError(ManygpuError, RuntimeError):
    """This machine lacks something that the work needs."""

    exit_status = 3
