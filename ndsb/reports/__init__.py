"""`report.html`: one self-contained page on how well a model does."""

from ndsb.reports.caveats import caveats
from ndsb.reports.page import REPORT, write_report
from ndsb.reports.tally import Tally

__all__ = ["REPORT", "Tally", "caveats", "write_report"]
