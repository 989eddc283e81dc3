"""The processors that wheels are built for. Every compiler runs on the first."""

X86_64, AARCH64 = "x86_64", "aarch64"
PROCESSORS = (X86_64, AARCH64)


def for_processor(name: str, processor: str) -> str:
    """The name of a component, a job or a folder. Those for x86-64 have no suffix."""
    return name if processor == X86_64 else f"{name}-{processor}"
