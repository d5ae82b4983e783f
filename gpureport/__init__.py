"""The CI check for WebGPU compute kernels."""

import importlib
from typing import TYPE_CHECKING, Any

from gpureport.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from gpureport.api import assert_passed, run
    from gpureport.errors import ConfigError
    from gpureport.results.adapters import Adapter
    from gpureport.results.cases import Case, Finding
    from gpureport.results.report import Report

__all__ = ["Adapter", "Case", "ConfigError", "Finding", "Report", "__version__", "assert_passed", "run"]

_HOMES = {
    "Adapter": "results.adapters",
    "Case": "results.cases",
    "ConfigError": "errors",
    "Finding": "results.cases",
    "Report": "results.report",
    "assert_passed": "api",
    "run": "api",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, since every keeper and the action's launcher load this package too.
    if name not in _HOMES:
        raise AttributeError(f"module 'gpureport' has no attribute '{name}'")
    return getattr(importlib.import_module(f"gpureport.{_HOMES[name]}"), name)
