"""Scores an agent on a file of cases, and checks a model and its server."""

from treadle.evaluation.cases import Case, read_cases
from treadle.evaluation.diagnostics import Finding, check_up
from treadle.evaluation.outcomes import Outcome
from treadle.evaluation.runner import evaluate

__all__ = ["Case", "Finding", "Outcome", "check_up", "evaluate", "read_cases"]
