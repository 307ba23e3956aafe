"""Lays out a report for reading, as text and as a page."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from raddle._explain import page, text
from raddle._explain.text import table
from raddle._explain.timing import complaint, fallback_complaint

__all__ = ["Explanation", "complaint", "fallback_complaint", "table"]


class Explanation(str):
    """The text, which a notebook shows as the page."""

    _report: Mapping[str, Any]

    @classmethod
    def of(cls, report: Mapping[str, Any]) -> Explanation:
        explanation = cls(text.explain(report))
        explanation._report = report
        return explanation

    def page(self) -> str:
        """A whole HTML document."""
        return page.document(self._report)

    def _repr_html_(self) -> str:
        return page.fragment(self._report)
