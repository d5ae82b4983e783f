"""Has Chrome's compiler look at each shader, and notes what other browsers lack."""

import contextlib

from gpureport.case.context import Context
from gpureport.case.evidence import BrowserRefuses
from gpureport.case.remarks import Remark, Topic
from gpureport.engines.tint import NoTintError, pipeline_refusal_of, refusal_of
from gpureport.errors import UserError
from gpureport.plan.browsers import extension_lacks, texture_lacks
from gpureport.wgsl.analysis.extensions import native_extensions

_PROBE = "browser"


def ask_browsers(context: Context) -> None:
    """It needs no driver, so it also covers a case that the adapter has to skip."""
    check, kernels = context.check, context.kernels
    context.announce(f"running the probe {_PROBE}", (_PROBE,))
    try:
        refusals = {kernel: refusal_of(kernel.module.source) or pipeline_refusal_of(kernel) for kernel in kernels}
        context.tally.probes[_PROBE] = None
    except NoTintError as error:
        context.note(Remark(Topic.NO_TINT, why=error.cause, probe=_PROBE))
        refusals = dict.fromkeys(kernels)
    required = check.requires | check.browser_features
    for kernel, refusal in refusals.items():
        if refusal:
            context.note(BrowserRefuses(refusal, tuple(native_extensions(kernel.program)), check.limits != "webgpu"))
        elif check.limits == "webgpu":
            context.note(*extension_lacks(kernel.program, required))
    if check.limits == "webgpu" and not any(refusals.values()):
        with contextlib.suppress(UserError):  # a mistake in `samplers` is for the run to report
            context.note(*texture_lacks(context.blueprint.textures.uses(), required))
