"""The HTML report of a replay."""

from twin.report.document import Report

__all__ = ["Report"]
