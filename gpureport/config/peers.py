"""Gives each check with `same_as` the check that it names."""

from collections.abc import Mapping

from gpureport.config.model import Check
from gpureport.errors import ConfigError, did_you_mean
from gpureport.records import replace


def with_peers(checks: Mapping[str, Check]) -> tuple[Check, ...]:
    return tuple(_with_peer(check, checks) for check in checks.values())


def _with_peer(check: Check, checks: Mapping[str, Check]) -> Check:
    chain = [check]
    while word := chain[-1].same_as:
        if word.text not in checks:
            raise ConfigError(f"there is no check '{word.text}'{did_you_mean(word.text, checks)}", word.location)
        if (peer := checks[word.text]) in chain:
            names = " -> ".join(each.name for each in [*chain[chain.index(peer) :], peer])
            raise ConfigError(f"`same_as` goes in a circle: {names}", word.location)
        chain.append(peer)
    linked = chain.pop()
    for each in reversed(chain):
        linked = replace(each, peer=linked)
    return linked
