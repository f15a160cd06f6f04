"""Ready tools. Each is loaded when it is first named, so that one never pays for the others."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from treadle import UsageError, needs_extra
from treadle.documents.charsets import decode_text as decode_text

if TYPE_CHECKING:
    from treadle import Tool
    from treadle.toolbox.arithmetic import calculate as calculate
    from treadle.toolbox.clock import get_current_time as get_current_time
    from treadle.toolbox.contacts import record_unknown_question as record_unknown_question
    from treadle.toolbox.contacts import record_user_details as record_user_details
    from treadle.toolbox.file_search import search_files as search_files
    from treadle.toolbox.listing import list_files as list_files
    from treadle.toolbox.notifications import notify as notify
    from treadle.toolbox.plots import plot_attached as plot_attached
    from treadle.toolbox.plots import plot_data as plot_data
    from treadle.toolbox.previews import preview as preview
    from treadle.toolbox.queries import query_attached as query_attached
    from treadle.toolbox.queries import query_data as query_data
    from treadle.toolbox.reading import read_file as read_file
    from treadle.toolbox.sandbox import sandboxed_shell as sandboxed_shell
    from treadle.toolbox.shell import read_job as read_job
    from treadle.toolbox.shell import run_shell as run_shell
    from treadle.toolbox.shell import stop_job as stop_job
    from treadle.toolbox.stocks import get_stock as get_stock
    from treadle.toolbox.weather import get_weather as get_weather
    from treadle.toolbox.web_fetch import fetch_page as fetch_page
    from treadle.toolbox.web_search import search_web as search_web
    from treadle.toolbox.workspace import looks_secret as looks_secret
    from treadle.toolbox.writing import edit_file as edit_file
    from treadle.toolbox.writing import write_file as write_file

SETS: dict[str, tuple[str, ...]] = {
    "time": ("get_current_time",),
    "math": ("calculate",),
    "read": ("read_file", "list_files", "search_files"),
    "files": ("read_file", "list_files", "search_files", "write_file", "edit_file"),
    "shell": ("run_shell", "read_job", "stop_job"),
    "web": ("search_web", "fetch_page"),
    "weather": ("get_weather",),
    "stocks": ("get_stock", "search_web"),
    "notify": ("notify",),
    "contacts": ("record_user_details", "record_unknown_question"),
    "data": ("query_data", "plot_data"),
    "attachments": ("query_attached", "plot_attached"),
}
DEFAULT: list[Tool[..., Any]]  # The sets below: they change nothing, and nothing leaves the machine.
DEFAULT_SETS = ("time", "math", "read")

_MODULES = {
    "calculate": "arithmetic",
    "edit_file": "writing",
    "fetch_page": "web_fetch",
    "get_current_time": "clock",
    "get_stock": "stocks",
    "get_weather": "weather",
    "list_files": "listing",
    "looks_secret": "workspace",
    "notify": "notifications",
    "plot_attached": "plots",
    "plot_data": "plots",
    "preview": "previews",
    "query_attached": "queries",
    "query_data": "queries",
    "read_file": "reading",
    "read_job": "shell",
    "record_unknown_question": "contacts",
    "record_user_details": "contacts",
    "run_shell": "shell",
    "sandboxed_shell": "sandbox",
    "search_files": "file_search",
    "search_web": "web_search",
    "stop_job": "shell",
    "write_file": "writing",
}
# These are slow to import, so that waits for the first call; but a missing one is reported at once.
_EXTRAS = {  # by module
    "plots": ("data", "duckdb", "matplotlib"),
    "queries": ("data", "duckdb"),
    "stocks": ("tools", "yfinance", "matplotlib"),
    "web_fetch": ("tools", "trafilatura"),
    "web_search": ("tools", "ddgs"),
}


def tool_set(*names: str) -> list[Tool[..., Any]]:
    """The tools of the sets with these names, each once."""
    for name in names:
        if name not in SETS:
            raise UsageError(f"There is no set of tools called {name!r}. The sets are: {', '.join(SETS)}.")
    return [_load(member) for member in dict.fromkeys(member for name in names for member in SETS[name])]


def _load(name: str) -> Any:
    extra, *packages = _EXTRAS.get(_MODULES[name], ("",))
    if not all(map(find_spec, packages)):
        raise needs_extra(extra, name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __getattr__(name: str) -> Any:
    if name == "DEFAULT":
        return tool_set(*DEFAULT_SETS)
    if name in _MODULES:
        return _load(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["DEFAULT", "DEFAULT_SETS", "SETS", "decode_text", "tool_set", *_MODULES]
