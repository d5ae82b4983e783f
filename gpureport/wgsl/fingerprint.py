"""The text that an entry point reaches, in a form that comments, layout and its neighbours do not change."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache

from gpureport.results.identity import COUNTED_NAME
from gpureport.wgsl.syntax.nodes import Module
from gpureport.wgsl.syntax.tokens import tokenize


def reached_from(module: Module, entry: str) -> list[str]:
    """The declarations that it names, however indirectly, itself first. A local that hides one counts as that."""
    names = {entry: None}
    for name in (waiting := [entry]):
        new = [each for each in module.mentions.get(name, ()) if each in module.declarations and each not in names]
        waiting += dict.fromkeys(new)
        names |= dict.fromkeys(new)
    return [name for name in names if name in module.declarations]


@lru_cache(256)
def tokens_by_declaration(module: Module) -> dict[str, tuple[str, ...]]:
    """Each with its attributes. Directives and assertions are under the empty name."""
    tokens = tokenize(module.source)
    starts, found, rest, taken = [token.start for token in tokens], {}, [], 0
    for name, node in sorted(module.declarations.items(), key=lambda each: each[1].start):
        attributes = getattr(node, "attributes", {}).values()
        first = bisect_left(starts, min([node.start, *(each.start for each in attributes)]))
        rest += tokens[taken:first]
        taken = bisect_left(starts, node.end)
        found[name] = tuple(token.text for token in tokens[first:taken])
    return found | {"": tuple(token.text for token in (*rest, *tokens[taken:]) if token.text != ";")}


def kernel_text(module: Module, entry: str) -> str:
    by_declaration = tokens_by_declaration(module)
    return renumbered("\n".join(" ".join(by_declaration[name]) for name in reached_from(module, entry)))


def renumbered(text: str) -> str:
    """With the names that a generator has numbered counted afresh, in the order in which they first appear."""
    numbers: dict[str, int] = {}
    return COUNTED_NAME.sub(lambda name: f"{name[1]}{numbers.setdefault(name[0], len(numbers))}", text)


def digest_of(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).hexdigest()[:16]
