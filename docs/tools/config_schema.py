"""Writes gpureport/config/schema.json from the keys that the readers declare: python docs/tools/config_schema.py"""

import json
from typing import Any

from gpureport.config.loader import CONFIG, SCHEMA
from gpureport.config.reading import Form, Key


def render() -> str:
    definitions: dict[str, Any] = {}

    def plain(part: Any) -> Any:
        """With a reference in place of each form."""
        if isinstance(part, Form):
            definitions[part.name] = defined(part)
            return {"$ref": f"#/definitions/{part.name}"}
        if isinstance(part, dict):
            return {name: plain(value) for name, value in part.items()}
        return [plain(item) for item in part] if isinstance(part, list | tuple) else part

    def described(key: Key) -> dict[str, Any]:
        # Draft 7 ignores whatever stands beside a reference.
        schema = {"allOf": [key.form]} if isinstance(key.form, Form) else key.form
        return {"description": key.description, **plain(schema)}

    def defined(form: Form) -> dict[str, Any]:
        if not form.keys:
            return plain(form.schema)
        properties = {name: described(key) for name, key in form.keys.items()}
        return {"type": "object", **plain(form.schema), "additionalProperties": False, "properties": properties}

    top = {"$schema": "http://json-schema.org/draft-07/schema#", "title": CONFIG.name, **defined(CONFIG)}
    return _laid_out(top | {"definitions": dict(sorted(definitions.items()))}) + "\n"


def _laid_out(part: Any, indent: str = "") -> str:
    """What is short stays on one line, so that a key's change is one line of a diff."""
    if len(text := json.dumps(part)) <= 160 or not isinstance(part, dict):
        return text
    inner = indent + "  "
    entries = ",\n".join(f"{inner}{json.dumps(name)}: {_laid_out(value, inner)}" for name, value in part.items())
    return f"{{\n{entries}\n{indent}}}"


if __name__ == "__main__":
    SCHEMA.write_text(render(), encoding="utf-8")
