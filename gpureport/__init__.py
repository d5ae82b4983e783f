"""The CI check for WebGPU compute kernels."""

import importlib
from typing import TYPE_CHECKING, Any

from gpureport.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from gpureport.api import Adapter, Case, ConfigError, Finding, Report, assert_passed, run

__all__ = ["Adapter", "Case", "ConfigError", "Finding", "Report", "__version__", "assert_passed", "run"]


def __getattr__(name: str) -> Any:
    # Imported on first use, since every keeper and the action's launcher load this package too.
    if name not in __all__:
        raise AttributeError(f"module 'gpureport' has no attribute '{name}'")
    return getattr(importlib.import_module("gpureport.api"), name)
