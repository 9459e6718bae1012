"""`report.html`: one self-contained page on how well a model does."""

from ndsb.reports.caveats import caveats
from ndsb.reports.page import write_report
from ndsb.reports.tally import Tally

__all__ = ["Tally", "caveats", "write_report"]
