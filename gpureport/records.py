"""One `replace` for both kinds of record.

What a run makes by the thousand is a `msgspec.Struct`, which is many times quicker than a dataclass to define and to
make. Results are dataclasses, since users' programs get them.
"""

import dataclasses
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

__all__ = ["replace"]

if TYPE_CHECKING:
    from dataclasses import replace  # mypy checks the fields' names and types only for this one
else:

    def replace(record: Any, /, **changes: Any) -> Any:
        return (structs.replace if isinstance(record, Struct) else dataclasses.replace)(record, **changes)
