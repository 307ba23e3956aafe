"""Warns of launches that take a kernel much slower than the first choice."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from raddle import _explain, _runtime
from raddle.errors import PerformanceWarning
from raddle.source import user_line


class FallbackWarnings:
    """Warns after the launch, since an exception cannot leave the runtime's callback."""

    def __init__(self, module: _runtime.Module, report: Mapping[str, Any]) -> None:
        self.pending = module.watch_fallbacks()
        self._report = report

    def flush(self) -> None:
        taken = list(iter(self._pop, None))
        for target, kernel, reason in taken:
            report = self._report.get("other_targets", {}).get(target, self._report)
            if complaint := _explain.fallback_complaint(report, kernel, reason):
                # One view can cost a model hundreds of kernels.
                warnings.warn_explicit(complaint, PerformanceWarning, *user_line())
                return

    def _pop(self) -> _runtime.Fallback | None:
        """Another thread may have emptied the list."""
        try:
            return self.pending.pop(0)
        except IndexError:
            return None
