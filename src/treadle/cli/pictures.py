"""Shows a PNG file in the terminals that can."""

import base64
import os

_MAX_BYTES = 2**22
_COLUMNS = 90
_CHUNK = 4096  # the most that kitty takes at once


def picture(path: str, columns: int) -> str:
    """What to write to show it, or "" if it is no PNG or this terminal is not known to show one."""
    # A multiplexer inherits its terminal's variables, but does not pass pictures on.
    if os.environ.keys() & {"TMUX", "STY", "ZELLIJ"} or not os.path.isfile(path):
        return ""
    is_kitty = os.environ.get("TERM") in ("xterm-kitty", "xterm-ghostty")
    is_iterm = not {"iTerm.app", "iTerm2", "WezTerm"}.isdisjoint(
        map(os.getenv, ("TERM_PROGRAM", "LC_TERMINAL"))
    )
    data = _png(path) if is_kitty or is_iterm else b""
    if not data:
        return ""
    encoded, width = base64.b64encode(data).decode(), min(columns - 1, _COLUMNS)
    if not is_kitty:
        return f"\x1b]1337;File=inline=1;size={len(data)};width={width}:{encoded}\a\n"
    pieces = []
    for start in range(0, len(encoded), _CHUNK):
        keys = "" if start else f"a=T,f=100,c={width},"
        more = int(start + _CHUNK < len(encoded))
        pieces.append(f"\x1b_G{keys}q=2,m={more};{encoded[start : start + _CHUNK]}\x1b\\")  # q=2: no reply
    return "".join(pieces) + "\n"


def _png(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError:
        return b""
    return data if data.startswith(b"\x89PNG") and len(data) <= _MAX_BYTES else b""
