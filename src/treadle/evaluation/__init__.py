"""Scores and compares agents on a file of cases, and checks a model and its server."""

from treadle.evaluation.cases import Case, read_cases
from treadle.evaluation.comparison import Change, Comparison, compare
from treadle.evaluation.diagnostics import Finding, check_up
from treadle.evaluation.from_chat import case_from_chat
from treadle.evaluation.outcomes import Outcome, read_outcomes
from treadle.evaluation.report import write_report
from treadle.evaluation.runner import evaluate

__all__ = [
    "Case",
    "Change",
    "Comparison",
    "Finding",
    "Outcome",
    "case_from_chat",
    "check_up",
    "compare",
    "evaluate",
    "read_cases",
    "read_outcomes",
    "write_report",
]
