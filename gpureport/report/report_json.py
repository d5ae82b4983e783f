"""report.json: the whole `Report`, as strict JSON that `merge` reads back."""

import codecs
import re
from dataclasses import replace

import msgspec

from gpureport.errors import ConfigError
from gpureport.results.report import Report, require_known_format

_INDENT_UP_TO_BYTES = 1_000_000  # nobody reads a larger one by eye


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


def _with_kernels(report: Report) -> Report:
    """Before 0.3.0 a case named no kernel, and the checks NAME.1, NAME.2 and so on were always one."""
    if not report.gpureport.startswith(("0.1.", "0.2.")):
        return report
    stems = ((case, re.fullmatch(r"(.+)\.[0-9]+", case.check)) for case in report.cases)
    return replace(report, cases=tuple(replace(x, kernel=x.kernel or stem[1]) if stem else x for x, stem in stems))


def parse(data: bytes, name: str) -> Report:
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        fields = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
        require_known_format(msgspec.json.decode(fields.get("format", b"0"), type=int), name)
        if absent := [field for field in ("format", "cases") if field not in fields]:
            raise ConfigError(f"{name} is not a report.json of gpureport: it has no '{absent[0]}'")
        return _with_kernels(msgspec.json.decode(data, type=Report))
    except msgspec.ValidationError as error:
        raise ConfigError(f"{name} is not a report.json of gpureport: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ConfigError(f"{name} is not valid JSON: {error}") from None
