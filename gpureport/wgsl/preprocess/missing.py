"""Errors for what a shader needs from its config, which `init` can then put in its draft."""

from collections.abc import Iterable

from gpureport.errors import ShaderError, did_you_mean
from gpureport.places import Place


class MissingError(ShaderError):
    key = ""  # `defines` or `include`
    name = ""


def missing_define(place: Place, name: str, defined: Iterable[str]) -> MissingError:
    return _missing(place, "defines", name, f"'{name}' is not under `defines`{did_you_mean(name, defined)}")


def missing_file(place: Place, name: str, verb: str) -> MissingError:
    return _missing(place, "include", name, f"cannot find '{name}' to {verb}; add its folder to `include`")


def _missing(place: Place, key: str, name: str, cause: str) -> MissingError:
    error = MissingError(cause, place.location)
    error.key, error.name = key, name
    return error
