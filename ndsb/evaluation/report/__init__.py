"""`report.html`: one self-contained page on how well a model does."""

from ndsb.evaluation.report.caveats import caveats
from ndsb.evaluation.report.page import write_report
from ndsb.evaluation.report.tally import Tally

__all__ = ["Tally", "caveats", "write_report"]
