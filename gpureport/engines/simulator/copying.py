"""What a copy carries. Between a texture and a buffer, texels change their form."""

import numpy as np

from gpureport.engines.interface import Copy
from gpureport.numerics.dtypes import Array


def carried(copy: Copy, source: Array) -> Array:
    """`source` has a row of bytes for each set of buffers."""
    if not (view := copy.source.texels or copy.target.texels) or (copy.source.texels and copy.target.texels):
        return source
    format_, source = view.texture.format, np.ascontiguousarray(source)
    if copy.source.texels:
        return format_.encoded(source.view(format_.dtype).reshape(-1, format_.channels)).reshape(len(source), -1)
    texels = format_.decoded(source.reshape(-1, format_.texel_bytes))
    return np.ascontiguousarray(texels).reshape(len(source), -1).view(np.uint8)


def carried_flags(copy: Copy, flags: Array) -> Array:
    """Likewise for a flag on each byte, which there goes to its whole texel."""
    if not (view := copy.source.texels or copy.target.texels) or (copy.source.texels and copy.target.texels):
        return flags
    before, after = (
        view.texture.stride if end.texels else view.texture.format.texel_bytes for end in (copy.source, copy.target)
    )
    return np.repeat(flags.reshape(len(flags), -1, before).any(axis=-1), after, axis=-1)
