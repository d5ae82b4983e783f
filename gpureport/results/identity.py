"""What a finding goes by from one run to the next: its kind, its variable and the text of its lines.

None of those changes with a line's number, a case's size or a check's name. Accepting, comparing with a base and the
fingerprints of SARIF all rest on this.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from gpureport.places import CALLER_ROLES, Place
from gpureport.results.cases import Told
from gpureport.results.kinds import Kind

KERNEL_DIGITS = 6  # of the digest in a captured kernel's name

_DIGEST = re.compile(rf"-[0-9a-f]{{{KERNEL_DIGITS}}}(?:_[0-9]+)?(?!\w)")
_COMMENT = re.compile(r"/\*.*?(?:\*/|$)|//.*")
_SHADER_CALL = re.compile(r"'\w+' called here")
# three.js ends a name with the count of the nodes that were made before it.
COUNTED_NAME = re.compile(r"\b((?:[A-Z][a-z]+){2,}_)[0-9]+")
_FIGURE = re.compile(r"(?<!\w)-?[0-9]+(?:[.,][0-9]+)*")
_LONGEST_LINE = 200  # past this it is likely minified, and only the statement counts
_LONGEST_GIST = 120
# Their line is the fault. That of any other kind is only where it showed, which says little without the kernel.
_KINDS_OF_A_LINE: tuple[Kind, ...] = ("race", "out-of-bounds", "uninitialised", "deadlock", "host")


@dataclass(frozen=True, slots=True, order=True)
class Identity:
    kind: Kind
    variable: str
    lines: tuple[str, ...]  # sorted, with no blanks or comments
    gist: str  # of its message, where it has neither of those
    change: str

    @classmethod
    def of(cls, kind: Kind, variable: str, lines: Iterable[str], message: str, change: str) -> "Identity":
        texts = tuple(sorted({"".join(uncounted(_COMMENT.sub("", line)).split()) for line in lines} - {""}))
        return cls(kind, uncounted(variable), texts, "" if texts or variable else gist_of(message), change)

    @property
    def is_of_its_lines(self) -> bool:
        return bool(self.lines) and self.kind in _KINDS_OF_A_LINE


def identity_of(told: Told) -> Identity:
    return Identity.of(told.kind, told.variable, lines_of(told), told.message, told.change)


def lines_of(told: Told) -> list[str]:
    """As a person would quote them."""
    return list(dict.fromkeys(filter(None, map(_code_at, own_places(told)))))


def own_places(told: Told) -> list[Place]:
    """Without the calls that led there, of which each case may show others."""
    return [each for each in told.places if each.role not in CALLER_ROLES and not _SHADER_CALL.fullmatch(each.role)]


def _code_at(place: Place) -> str:
    text = _COMMENT.sub(lambda comment: " " * len(comment[0]), place.text)
    if len(" ".join(text.split())) > _LONGEST_LINE:
        before, after = text[: place.column - 1], text[place.column - 1 :]
        text = re.split("[;{}]", before)[-1] + re.split("[;{}]", after)[0]
    return " ".join(text.split())


def gist_of(message: str) -> str:
    """Its first clause, with N for each figure."""
    clause = _FIGURE.sub("N", _DIGEST.sub("", message.partition("; ")[0])).removesuffix(" (frame N)")
    return " ".join(clause.split())[:_LONGEST_GIST].rstrip()


def uncounted(text: str) -> str:
    return COUNTED_NAME.sub(r"\1", text)


def label_of(kernel: str) -> str:
    """Without the digest that is in a captured kernel's name, so that it outlasts an edit."""
    return _DIGEST.sub("", kernel)
