"""`gpureport info`"""

import argparse
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

from gpureport.results.adapters import Adapter, SelfCheck
from gpureport.runner.pool import interruptible_pool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--check", action="store_true", help="run three quick kernels on the selected adapter")
    parser.add_argument("--full", action="store_true", help="add the host, features, limits and OpenCL devices")
    parser.add_argument("--json", action="store_true", help="print all of that as JSON, for a bug report")
    parser.add_argument(
        "--opencl-type",
        type=str.lower,
        choices=("all", "cpu", "gpu", "accelerator", "custom", "default"),
        help="list only such OpenCL devices; implies --full",
    )


def execute(args: argparse.Namespace) -> int:
    is_full = args.full or args.json or args.opencl_type
    with interruptible_pool() as pool:
        # Imported only now, while the worker starts and lists the adapters.
        from gpureport.runner.adapters import start_discovery, with_subgroup_sizes

        discovered = start_discovery(pool, ["selected"])
        from gpureport.report.console import echo

        if args.check:
            from gpureport.runner.self_check import run_self_check
        found = discovered()
        checks = run_self_check(pool, found.chosen[0]) if args.check and found.chosen else []
        adapters = with_subgroup_sizes(pool, found.listed) if is_full else found.listed
    if pool.interrupted:
        return 1
    if args.json:
        print(_as_json(adapters, checks if args.check else None, args.opencl_type or "all"))
    else:
        inventory = _inventory_lines(adapters, args.opencl_type or "all") if is_full else []
        echo("\n".join([*_adapter_lines(adapters), *inventory, *_self_check_lines(checks)]))
    for error in found.errors:
        echo(error.message, error=True)
    return 1 if found.errors or not all(check.passed for check in checks) else 0


def _as_json(adapters: Sequence[Adapter], checks: Sequence[SelfCheck] | None, opencl_type: str) -> str:
    from gpureport.hardware import host, opencl
    from gpureport.results.report import Header

    inventory = {"host": host.describe_host(), "opencl": opencl.list_platforms(opencl_type)}
    return json.dumps(asdict(Header()) | {"adapters": adapters, "checks": checks} | inventory, indent=2, default=asdict)


def _inventory_lines(adapters: Sequence[Adapter], opencl_type: str) -> list[str]:
    from gpureport.hardware import host, opencl, text

    absent = "no platform is installed" if opencl.is_installed() else "not listed; install gpureport[opencl]"
    sections = [
        text.host_lines(host.describe_host()),
        *map(text.capability_lines, adapters),
        text.opencl_lines(opencl.list_platforms(opencl_type)) or [f"OpenCL: {absent}"],
    ]
    return [line for section in sections for line in ("", *section)]


def _adapter_lines(adapters: Iterable[Adapter]) -> Iterator[str]:
    for adapter in adapters:
        heading = f"{adapter.label}: {adapter.name}"
        yield f"* {heading} (selected)" if adapter.selected else f"- {heading}"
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


def _self_check_lines(checks: Iterable[SelfCheck]) -> Iterator[str]:
    for check in checks:
        error = "none measured" if check.max_abs_err is None else f"{check.max_abs_err:.2e}"
        verdict = "ok    " if check.passed else "FAILED"
        yield f"{verdict} {check.name:22} max error {error}, tolerance {check.tolerance:.0e} {check.message}".rstrip()
