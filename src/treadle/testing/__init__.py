"""Test your agents with no model."""

from treadle.testing.replay import RecordedModel, ReplayMismatch
from treadle.testing.scripted import RAISE_TOOL_ERRORS, ScriptedModel, call

__all__ = ["RAISE_TOOL_ERRORS", "RecordedModel", "ReplayMismatch", "ScriptedModel", "call"]
