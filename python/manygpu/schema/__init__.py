"""The JSON schema of `[tool.manygpu]`."""

import json
from pathlib import Path
from typing import Any

SCHEMA_FILE = Path(__file__).with_name("matrix.schema.json")


def matrix_schema(tool: str = "manygpu") -> dict[str, Any]:
    """The schema of the table alone. validate-pyproject calls this with the table's name."""
    whole = json.loads(SCHEMA_FILE.read_bytes())
    header = {"$schema": whole["$schema"], "$id": f"urn:pyproject:tool:{tool}"}
    return {**header, **whole["definitions"]["matrix"]}
