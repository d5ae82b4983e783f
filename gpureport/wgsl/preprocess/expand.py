"""The order of the preprocessing steps: comments, placeholders, directives, then imports."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from gpureport.wgsl.preprocess.budget import ExpansionBudget, RunawayError, Variant
from gpureport.wgsl.source import TEMPLATE_MARK, Source
from gpureport.wgsl.syntax.tokens import blank_comments

_NEEDS_PREPROCESSING = re.compile(rf"::|{TEMPLATE_MARK.pattern}")
_WESL = re.compile(r"^[ \t]*(?:public\s+)?import\s|@\s*(?:if|elif|else)\b|\b(?:package|super)\s*::", re.MULTILINE)
_HASH_IMPORT = re.compile(r"#\s*(?:import|define_import_path)\b")
# Finding a runaway takes the whole budget, and every case of a variant asks for it several times.
_runaways: dict[object, RunawayError] = {}
_runaways_by_file: Counter[str] = Counter()
_RUNAWAYS_IN_FULL = 2  # of one file, after which a sweep of its other variants must not cost seconds each


def forget_runaways() -> None:
    _runaways.clear()
    _runaways_by_file.clear()


def preprocess(
    source: Source, defines: Mapping[str, object], folders: Sequence[Path], named: Collection[str] = ()
) -> Source:
    """`folders` are searched for includes and imports, after the folder of the file that names them.

    `named` are the buffers, overrides and entry points to take from imported modules even if the shader uses none.
    """
    file, code = source.origins[0].file, blank_comments(source).text
    # The linkers are imported here because they, pcpp and Jinja2 would slow the start of every run with plain shaders.
    if file.endswith(".wesl") or (_WESL.search(code) and not _HASH_IMPORT.search(code)):
        from gpureport.wgsl.preprocess.wesl import link
    elif not defines and not _NEEDS_PREPROCESSING.search(code):
        return source
    else:
        from gpureport.wgsl.preprocess.oil import link

    key = Path(file).absolute(), source.text, repr(defines), tuple(folders)
    if key not in _runaways:
        suspects = {path for path, count in _runaways_by_file.items() if count >= _RUNAWAYS_IN_FULL}
        try:
            return link(source, Variant(defines, folders, ExpansionBudget(suspects)), named)
        except RunawayError as error:
            _runaways_by_file.update({os.path.abspath(it.file) for it in (source.origins[0], error.location) if it})
            _runaways[key] = RunawayError(error.cause, error.location)
    raise _runaways[key].with_traceback(None)
