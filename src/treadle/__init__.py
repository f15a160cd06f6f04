"""Tool-calling agents that finish, on any model.

Each name is loaded when it is first used, so that importing Treadle costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from treadle.agent import Agent, chain
    from treadle.chat import Chat
    from treadle.core.attachments import File, Image
    from treadle.core.entries import StopReason
    from treadle.core.errors import (
        Blocked,
        ChatBusy,
        ModelError,
        OutcomeUnknown,
        Retry,
        StoreError,
        TreadleError,
        UsageError,
        needs_extra,
    )
    from treadle.core.events import (
        Compacted,
        Partial,
        Reasoning,
        Retrying,
        Text,
        ToolFinished,
        ToolProgress,
        ToolStarted,
    )
    from treadle.core.forms import Form
    from treadle.core.messages import Call, Citation, Passage, Reply, Results, Said, Transcript
    from treadle.core.request import Request
    from treadle.core.secrets import redact
    from treadle.core.usage import Usage
    from treadle.instructions import Instructions
    from treadle.loop.hooks import Hooks
    from treadle.model import Model
    from treadle.models.base import LanguageModel
    from treadle.models.custom import CustomModel
    from treadle.result import Event, Result
    from treadle.tools.catalog import Toolset
    from treadle.tools.progress import report_progress
    from treadle.tools.reader import in_script
    from treadle.tools.resources import ChatResources
    from treadle.tools.results import Printout, ToolOutput
    from treadle.tools.signature import Context
    from treadle.tools.tool import Tool, tool

__all__ = [
    "Agent",
    "Blocked",
    "Call",
    "Chat",
    "ChatBusy",
    "ChatResources",
    "Citation",
    "Compacted",
    "Context",
    "CustomModel",
    "Event",
    "File",
    "Form",
    "Hooks",
    "Image",
    "Instructions",
    "LanguageModel",
    "Model",
    "ModelError",
    "OutcomeUnknown",
    "Partial",
    "Passage",
    "Printout",
    "Reasoning",
    "Reply",
    "Request",
    "Result",
    "Results",
    "Retry",
    "Retrying",
    "Said",
    "StopReason",
    "StoreError",
    "Text",
    "Tool",
    "ToolFinished",
    "ToolOutput",
    "ToolProgress",
    "ToolStarted",
    "Toolset",
    "Transcript",
    "TreadleError",
    "Usage",
    "UsageError",
    "chain",
    "in_script",
    "needs_extra",
    "redact",
    "report_progress",
    "tool",
]

_HOMES = {
    "agent": "Agent chain",
    "chat": "Chat",
    "core.entries": "StopReason",
    "core.errors": (
        "Blocked ChatBusy ModelError OutcomeUnknown Retry StoreError TreadleError UsageError needs_extra"
    ),
    "core.events": "Compacted Partial Reasoning Retrying Text ToolFinished ToolProgress ToolStarted",
    "core.attachments": "File Image",
    "core.messages": "Call Citation Passage Reply Results Said Transcript",
    "core.request": "Request",
    "core.secrets": "redact",
    "core.forms": "Form",
    "core.usage": "Usage",
    "instructions": "Instructions",
    "loop.hooks": "Hooks",
    "model": "Model",
    "models.base": "LanguageModel",
    "models.custom": "CustomModel",
    "result": "Event Result",
    "tools.catalog": "Toolset",
    "tools.progress": "report_progress",
    "tools.reader": "in_script",
    "tools.resources": "ChatResources",
    "tools.results": "Printout ToolOutput",
    "tools.signature": "Context",
    "tools.tool": "Tool tool",
}


if not TYPE_CHECKING:  # Hidden, so that a type checker still reports a misspelt name.

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names.split():
                value = globals()[name] = getattr(import_module(f"treadle.{module}"), name)
                return value
        raise AttributeError(f"module 'treadle' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
