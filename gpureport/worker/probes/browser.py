"""Has Chrome's compiler look at each shader, and warns of what other browsers lack."""

import contextlib
from collections.abc import Iterable

from gpureport.engines.tint import NoTintError, Refusal, pipeline_refusal_of, refusal_of
from gpureport.errors import UserError
from gpureport.plan.browsers import extension_warnings, texture_warnings
from gpureport.results.cases import CaseWarning, Finding
from gpureport.wgsl.analysis.extensions import native_extensions
from gpureport.wgsl.kernel import Kernel
from gpureport.worker.probing import Examination, Probe

_WHY = "wgpu compiles this shader, but it is not valid WGSL, so no page that uses it will start in Chrome."
_WHY_BINDING = "Native wgpu may bind this, but no feature of WebGPU allows it, so no browser will make the pipeline."
_FIX_FOR_BINDING = (
    "Use another format, or read one texture and write another. If the shader is only for native wgpu, set"
    " `limits: adapter`."
)
_FIX_FOR_UNIFORMITY = (
    "Have every invocation reach the call: keep it out of branches and loops that differ between invocations, and"
    " guard the loads and stores instead of returning early."
)


class Browser(Probe):
    name = "browser"
    kind = "portability"
    fix = "Mend the line as the message says. If the shader is only for native wgpu, set `limits: adapter`."

    def examine(self, has_run: bool, spoiled: frozenset[str]) -> list[Examination]:
        try:
            refusals = [(each, refusal_of(each.module.source) or pipeline_refusal_of(each)) for each in self.kernels]
        except NoTintError as error:
            self.left_out[error.cause] = None
            self._warn_of_lacks(self.kernels, with_textures=True)
            return []
        self.applied[self.name] = None
        taken = [kernel for kernel, refusal in refusals if not refusal]
        self._warn_of_lacks(taken, with_textures=len(taken) == len(refusals))
        for kernel, refusal in refusals:
            if not refusal:
                continue
            if native := native_extensions(kernel.program):
                self._warn(refusal, f"it is written for native wgpu, with {' and '.join(native)}")
            elif self.subject.check.limits != "webgpu":
                self._warn(refusal, "the check has `limits: adapter`")
            else:
                return [Examination(self._finding(refusal), refusal.is_about_uniformity)]
        return []

    def _warn_of_lacks(self, kernels: Iterable[Kernel], with_textures: bool) -> None:
        """What Chrome refuses has a finding or a warning already."""
        check = self.subject.check
        if check.limits != "webgpu":
            return
        required = check.requires | check.browser_features
        for kernel in kernels:
            self.warnings |= dict.fromkeys(extension_warnings(kernel.program, required))
        if with_textures:
            with contextlib.suppress(UserError):  # a mistake in `samplers` is for the run to report
                self.warnings |= dict.fromkeys(texture_warnings(self.subject.textures.uses(), required))

    def _warn(self, refusal: Refusal, excuse: str) -> None:
        self.warnings[CaseWarning(self.kind, f"{refusal} (a warning, since {excuse})", refusal.places)] = None

    def _finding(self, refusal: Refusal) -> Finding:
        fix = _FIX_FOR_UNIFORMITY if refusal.is_about_uniformity else self.fix
        why, fix = (_WHY_BINDING, _FIX_FOR_BINDING) if refusal.is_of_binding else (_WHY, fix)
        return Finding(kind=self.kind, message=str(refusal), probe=self.name, why=why, fix=fix, places=refusal.places)
