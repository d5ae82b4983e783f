"""A kernel with f32 in place of every f16."""

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from msgspec import Struct

from gpureport.places import Place
from gpureport.wgsl.analysis.f16 import holds_f16, rounding_sites
from gpureport.wgsl.analysis.references import route_to
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import Edit, Rewrite, rewritten, unshadowed
from gpureport.wgsl.semantics.tree import Constant, Term
from gpureport.wgsl.syntax.tokens import blank_comments, tokenize
from gpureport.wgsl.types import MatrixType, ScalarType, VectorType
from gpureport.wgsl.values import arrays_of

_HALF_ALIAS = re.compile(r"(?:vec[234]|mat[234]x[234])h")
# By hand, since quantised data travels in f16 arrays: the built-in functions may flush subnormals and change NaNs.
_BIT_CASTS = """
fn gpureport_half(word: u32) -> f16 {
    let bits = word & 0x7fffu;
    let rebased = (bits << 13u) + select(0x38000000u, 0x70000000u, bits >= 0x7c00u);
    let size = select(rebased, bitcast<u32>(f32(bits) * 0x1p-24f), bits < 0x400u);
    return f16(bitcast<f32>(size | ((word & 0x8000u) << 16u)));
}
fn gpureport_half_bits(value: f16) -> u32 {
    let word = bitcast<u32>(f32(value));
    let bits = word & 0x7fffffffu;
    var size = min((bits - 0x38000000u + 0xfffu + ((bits >> 13u) & 1u)) >> 13u, 0x7c00u);
    if bits < 0x38800000u { size = u32(round(bitcast<f32>(bits) * 0x1p24f)); }
    if bits >= 0x7f800000u { size = (bits - 0x70000000u) >> 13u; }
    return size | ((word >> 16u) & 0x8000u);
}
fn gpureport_halves2(w: u32) -> vec2<f16> { return vec2(gpureport_half(w), gpureport_half(w >> 16u)); }
fn gpureport_halves4(w: vec2<u32>) -> vec4<f16> { return vec4(gpureport_halves2(w.x), gpureport_halves2(w.y)); }
fn gpureport_words2(v: vec2<f16>) -> u32 { return gpureport_half_bits(v.x) | (gpureport_half_bits(v.y) << 16u); }
fn gpureport_words4(v: vec4<f16>) -> vec2<u32> { return vec2(gpureport_words2(v.xy), gpureport_words2(v.zw)); }
"""
# Moves what f16 cannot hold by some units in the last place, or by much of itself where it may be flushed.
_JOLT = """
fn gpureport_jolted(v: vec2<f32>) -> vec2<f32> {{
    let bits = bitcast<vec2<u32>>(v);
    let mixed = (bits ^ (bits >> vec2(7u))) * {multiplier}u;
    let is_small = abs(v) < vec2(0x1p-14f);
    let side = select(vec2(-1.0f), vec2(1.0f), mixed >= vec2(1u << 31u));
    let share = side * select(vec2({share}f), vec2(4.0f), is_small);
    return select(v + v * share, v, ((bits & vec2(0x1fffu)) == vec2(0u)) & !is_small);
}}
"""
_MULTIPLIERS = (0, 0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F)  # the first moves all values the same way
Site = tuple[int, int]  # a term's start and end


class WideKernel(Struct, frozen=True):
    kernel: Kernel
    roundings: dict[Site, Place]  # the terms that were rounded to f16
    packings: dict[Site, Place]  # and those that still are
    constants: list[list[Term]]  # that were f16 and that f16 cannot hold, the equal ones together

    def nudged(self, constants: list[Term], factor: float) -> Kernel:
        edits = (edit for c in constants for edit in (Edit.insert(c.start, "(("), Edit.insert(c.end, f") * {factor})")))
        return rewritten(self.kernel, Rewrite(tuple(edits)))


@lru_cache(64)
def jolted(kernel: Kernel, share: float) -> list[Kernel]:
    """Copies in which `pack2x16float`, which cannot be widened, errs by `share`, each time in other directions."""
    text, edits = blank_comments(kernel.module.source).text, []
    for call in kernel.calls("pack2x16float"):
        edits += [Edit.insert(text.index("(", call.start) + 1, "gpureport_jolted("), Edit.insert(call.end, ")")]
    helpers = (_JOLT.format(multiplier=each, share=share) for each in _MULTIPLIERS)
    return [rewritten(kernel, Rewrite(tuple(edits), helper) if edits else Rewrite()) for helper in helpers]


@lru_cache(64)
def widened(given: Kernel) -> WideKernel:
    """Raises ShaderError. Past the bit casts every edit keeps its length, so terms are matched by their spans."""
    plain = unshadowed(given)
    casts = tuple(_casts_by_hand(plain))
    narrow = rewritten(plain, Rewrite(casts, _BIT_CASTS if casts else ""))
    wide = rewritten(narrow, Rewrite(tuple(_widening_edits(narrow))))
    added = narrow.module.declarations.get("gpureport_half")
    own = (term for term in rounding_sites(narrow) if not added or term.start < added.name.start)
    roundings = {(term.start, term.end): narrow.module.source.place(term.start) for term in own}
    packings = {(t.start, t.end): narrow.module.source.place(t.start) for t in narrow.calls("pack2x16float")}
    return WideKernel(wide, roundings, packings, _inexact_constants(narrow, wide))


def _casts_by_hand(kernel: Kernel) -> Iterator[Edit]:
    text = blank_comments(kernel.module.source).text
    for cast in kernel.calls("bitcast"):
        given, opening = cast.operands[0].type, text.index("(", cast.start) + 1
        if holds_f16(cast.type) == holds_f16(given):
            continue
        if isinstance(cast.type, VectorType) and holds_f16(cast.type):
            words = "u32" if cast.type.count == 2 else "vec2<u32>"
            yield Edit(cast.start, opening, f"gpureport_halves{cast.type.count}(bitcast<{words}>(")
        elif isinstance(given, VectorType):
            yield Edit.insert(opening, f"gpureport_words{given.count}(")
        yield Edit.insert(cast.end, ")")


def _widening_edits(kernel: Kernel) -> Iterator[Edit]:
    directives_end = max((directive.end for directive in kernel.module.directives), default=0)
    for token in (token for token in tokenize(kernel.module.source) if token.start >= directives_end):
        if token.text == "f16":
            yield Edit.replace(token, "f32")
        elif token.text.endswith("h") and (token.kind == "number" or _HALF_ALIAS.fullmatch(token.text)):
            yield Edit(token.end - 1, token.end, "f")
    for call in kernel.calls("quantizeToF16"):
        yield Edit(call.start, call.start + len(call.name), str(call.type).ljust(len(call.name)))


def _inexact_constants(narrow: Kernel, wide: Kernel) -> list[list[Term]]:
    were_halves = {(term.start, term.end) for term in narrow.terms if _is_number(term) and holds_f16(term.type)}
    groups: dict[bytes, dict[Site, Term]] = {}
    for term in (term for term in wide.terms if (term.start, term.end) in were_halves and _is_number(term)):
        root = route_to(term).root
        values = (
            [each for each in arrays_of(root.value) if each.dtype.kind == "f"] if isinstance(root, Constant) else []
        )
        if (root is term or not _is_number(term.operands[0])) and any(
            (a.astype(np.float16) != a).any() for a in values
        ):
            groups.setdefault(b"".join(each.tobytes() for each in values), {})[term.start, term.end] = term
    return [list(group.values()) for group in groups.values()]


def _is_number(term: Term) -> bool:
    """A scalar, vector or matrix, which can be multiplied."""
    return isinstance(term.type, ScalarType | VectorType | MatrixType)
