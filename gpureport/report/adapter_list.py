"""The text of `gpureport info`."""

from collections.abc import Iterable, Iterator

from gpureport.results.adapters import Adapter, SelfCheck


def adapter_lines(adapters: Iterable[Adapter]) -> Iterator[str]:
    for adapter in adapters:
        yield f"{'*' if adapter.selected else '-'} {adapter.label}: {adapter.name}{' (selected)' * adapter.selected}"
        rows = {
            "vendor": adapter.vendor,
            "type": adapter.device_type,
            "backend": adapter.backend,
            "driver": adapter.driver,
            "max buffer size": f"{adapter.max_buffer_size:,}",
            "max storage binding": f"{adapter.max_storage_buffer_binding_size:,}",
            "max workgroup invocations": f"{adapter.max_compute_invocations_per_workgroup:,}",
            "max workgroup memory": f"{adapter.max_compute_workgroup_storage_size:,}",
            "f16": "yes" if adapter.shader_f16 else "no",
        }
        yield from (f"    {name:27}{value}" for name, value in rows.items())


def self_check_lines(checks: Iterable[SelfCheck]) -> Iterator[str]:
    for check in checks:
        error = "none measured" if check.max_abs_err is None else f"{check.max_abs_err:.2e}"
        verdict = "ok    " if check.passed else "FAILED"
        yield f"{verdict} {check.name:22} max error {error}, tolerance {check.tolerance:.0e} {check.message}".rstrip()
