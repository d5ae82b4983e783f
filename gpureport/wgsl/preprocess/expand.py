"""The order of the preprocessing steps: comments, placeholders, directives, then imports."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpureport.wgsl.source import Source
from gpureport.wgsl.tokens import blank_comments

_NEEDS_PREPROCESSING = re.compile(r"#|\{%|\{\{[^{};]+\}\}")


def preprocess(source: Source, defines: Mapping[str, object], folders: Sequence[Path]) -> Source:
    """`folders` are searched for includes and imports, after the folder of the file that names them."""
    if not defines and not _NEEDS_PREPROCESSING.search(blank_comments(source).text):
        return source
    # Imported here because pcpp and Jinja2 would slow the start of every run with plain shaders.
    from gpureport.wgsl.preprocess.imports import link

    return link(source, defines, folders)
