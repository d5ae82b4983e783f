"""YAML with a comment at the end of any line."""

import json
import re
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from gpureport.records import replace

_PLAIN = re.compile(r"(?!(?:null|Null|NULL)\Z)(?!.*TODO)[\w./][\w./-]*")
_COMMENT_COLUMN = 40


class Entry(Struct, frozen=True):
    key: str
    value: "str | Sequence[Entry]"  # text that is YAML already, or a mapping, which is left out if it is empty
    comment: str = ""
    is_suggestion: bool = False  # written as a comment, for the user to take up

    def reworded(self, reword: Callable[[str], str]) -> "Entry":
        value = reword(self.value) if isinstance(self.value, str) else [entry.reworded(reword) for entry in self.value]
        return Entry(reword(self.key), value, reword(self.comment), self.is_suggestion)


def quoted(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else json.dumps(text, ensure_ascii=not text.isprintable())


def render(entries: Sequence[Entry], depth: int = 0) -> Iterator[str]:
    for entry in entries:
        if entry.is_suggestion:
            yield from (f"{'  ' * depth}# {line}" for line in render([replace(entry, is_suggestion=False)]))
        elif entry.value:
            line = f"{'  ' * depth}{quoted(entry.key)}:" + (f" {entry.value}" if isinstance(entry.value, str) else "")
            yield f"{line:{_COMMENT_COLUMN - 2}}  # {' '.join(entry.comment.split())}" if entry.comment else line
            if not isinstance(entry.value, str):
                yield from render(entry.value, depth + 1)
