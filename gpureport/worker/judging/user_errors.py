"""Turns a mistake in a config or a shader into a finding."""

from pathlib import Path

from gpureport.errors import ShaderError, UserError
from gpureport.places import Place
from gpureport.results.cases import Finding
from gpureport.results.kinds import Kind


def explain_error(error: UserError) -> Finding:
    kind: Kind = "compile" if isinstance(error, ShaderError) else "setup"
    places = (quoted(error.location),) if error.location else ()
    return Finding(kind=kind, message=" ".join(str(error).split()), detail=error.detail, places=places)


def quoted(location: Place) -> Place:
    path = Path(location.file)
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n") if path.is_file() else []
    return Place(location.file, location.line, location.column, "".join(lines[location.line - 1 : location.line])[:400])
