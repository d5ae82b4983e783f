"""What was proved of a check, and what stays open."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final, Literal, TypedDict

from gpureport.places import Place

ProofKind = Literal["race", "out-of-bounds"]
Answer = Literal["proved", "open"]
RACE: Final = "race"
STRAY: Final = "out-of-bounds"
KINDS: tuple[ProofKind, ...] = (RACE, STRAY)


@dataclass(frozen=True, slots=True)
class Gap:
    """Why a question stays open."""

    kind: ProofKind
    why: str
    places: tuple[Place, ...] = ()


_Answers = TypedDict("_Answers", {"race": Answer, "out-of-bounds": Answer})


class _Optional(TypedDict, total=False):
    unjudged: dict[str, str]  # why, for each suggested shape whose case was skipped or ended in an error


class Proof(_Answers, _Optional):
    """A mapping, since the kinds of finding are its keys."""

    sweeps: tuple[str, ...]  # the `auto` sizes that it is about, in words
    listed: int  # the other shapes
    gaps: tuple[Gap, ...]
    tried: tuple[str, ...]  # the shapes that it suggested, and that showed no fault
    faulty: tuple[str, ...]  # those that showed one
    untried: tuple[str, ...]  # those that were too large to run


def proof_with(
    gaps: Iterable[Gap],
    sweeps: Iterable[str] = (),
    listed: int = 0,
    tried: Iterable[str] = (),
    faulty: Iterable[str] = (),
    untried: Iterable[str] = (),
    unjudged: Iterable[tuple[str, str]] = (),
) -> Proof:
    gaps = tuple(dict.fromkeys(gaps))
    kinds = {gap.kind for gap in gaps}
    return {
        "race": "open" if RACE in kinds else "proved",
        "out-of-bounds": "open" if STRAY in kinds else "proved",
        "sweeps": tuple(dict.fromkeys(sweeps)),
        "listed": listed,
        "gaps": gaps,
        "tried": tuple(dict.fromkeys(tried)),
        "faulty": tuple(dict.fromkeys(faulty)),
        "untried": tuple(dict.fromkeys(untried)),
        "unjudged": dict(unjudged),
    }


def together(one: Proof, other: Proof, have_other_shapes: bool = True) -> Proof:
    return proof_with(
        one["gaps"] + other["gaps"],
        one["sweeps"] + other["sweeps"],
        one["listed"] + other["listed"] if have_other_shapes else max(one["listed"], other["listed"]),
        one["tried"] + other["tried"],
        one["faulty"] + other["faulty"],
        one["untried"] + other["untried"],
        (one.get("unjudged", {}) | other.get("unjudged", {})).items(),
    )


def joined(parts: Iterable[dict[str, Proof]], are_shards: bool) -> dict[str, Proof]:
    """Shards have other shapes, and machines the same ones."""
    proofs: dict[str, Proof] = {}
    for check, proof in (each for part in parts for each in part.items()):
        proofs[check] = together(proofs.get(check, proof_with([])), proof, are_shards)
    return proofs
