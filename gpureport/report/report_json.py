"""report.json: the whole `Report`, as strict JSON that `merge` reads back."""

import codecs
from dataclasses import dataclass, field

import msgspec

from gpureport.errors import ConfigError
from gpureport.results.report import FORMAT, Report

_INDENT_UP_TO_BYTES = 1_000_000  # nobody reads a larger one by eye


@dataclass(frozen=True)
class _Envelope:
    """Read first, since a newer format may have changed everything else."""

    format: int
    cases: msgspec.Raw = field(default_factory=msgspec.Raw)


def render(report: Report) -> bytes:
    try:
        encoded = msgspec.json.encode(report)
    except UnicodeEncodeError:
        encoded = msgspec.json.encode(_without_surrogates(msgspec.to_builtins(report)))
    return (msgspec.json.format(encoded) if len(encoded) <= _INDENT_UP_TO_BYTES else encoded) + b"\n"


def _without_surrogates(value: object) -> object:
    """A file name that is not UTF-8 reaches Python with lone surrogates, which JSON cannot hold."""
    if isinstance(value, str):
        return value.encode("utf-8", "backslashreplace").decode()
    if isinstance(value, dict):
        return {_without_surrogates(key): _without_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_surrogates(item) for item in value]
    return value


def parse(data: bytes, name: str) -> Report:
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        envelope = msgspec.json.decode(data, type=_Envelope)
        if envelope.format > FORMAT:
            raise ConfigError(
                f"{name} has format {envelope.format}, and this gpureport reads up to format {FORMAT}; upgrade it"
            )
        if not envelope.cases:
            raise ConfigError(f"{name} is not a report.json of gpureport: it has no 'cases'")
        return msgspec.json.decode(data, type=Report)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{name} is not a report.json of gpureport: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ConfigError(f"{name} is not valid JSON: {error}") from None
