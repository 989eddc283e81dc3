"""The JSON schema of `[tool.manygpu]`."""

import json
from pathlib import Path
from typing import Any


def matrix_schema(tool: str = "manygpu") -> dict[str, Any]:
    """validate-pyproject calls this with the name of the table."""
    schema: dict[str, Any] = json.loads(Path(__file__).with_name("matrix.schema.json").read_bytes())
    return schema
