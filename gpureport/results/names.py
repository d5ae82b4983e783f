"""What the command line, the action and the reports all call by one name."""

import re

DEFAULT_OUT = "gpureport-results"
CAPTURE_MANIFEST = ".gpureport-capture.json"


def parse_shard(text: str) -> tuple[int, int] | None:
    """None unless it is I/N, with I from 1 to N."""
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    return (int(match[1]), int(match[2])) if match and 1 <= int(match[1]) <= int(match[2]) else None
