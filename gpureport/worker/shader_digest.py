"""A worker's part in telling whether shards ran the same shaders."""

import hashlib

from gpureport.case.trial.passes import resolve_passes
from gpureport.config.model import Check, Shape, kernel_passes
from gpureport.errors import UserError
from gpureport.plan.kernels import load_source
from gpureport.plan.scope import Scope


def shader_digest(check: Check, shape: Shape, seed: int) -> str:
    """Of a case's shaders as preprocessed, whatever their line endings. Empty where the case will report an error."""
    scope = Scope(check, shape)
    try:
        texts = [load_source(scope, spec.wgsl, spec).text for spec in kernel_passes(resolve_passes(scope, seed))]
    except UserError:
        return ""
    lines = [text.removeprefix("\ufeff").splitlines() for text in texts]
    return hashlib.sha256(ascii(lines).encode()).hexdigest()
