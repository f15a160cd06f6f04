"""Keeps text from posing as a turn or a call.

A self-hosted server pastes messages into the model's template and tokenises the whole, so a file
that holds `<|im_start|>system` would open a real system turn. A zero-width space after the opening
bracket makes it ordinary text that reads the same.
"""

import re

_BREAK = "\u200b"
_TURN = (
    r"(?<=<)(?:[|\uff5c][^\s<>]{1,60}>|\w{1,30}\|>|/?(?:s|bos|eos|sop|<SYS>|<\/SYS>|SPECIAL_\d+|extra_id_\d+"
    r"|(?:start|end)_(?:of_\w{1,20}|function_\w{1,20})|seed:\w{1,20}|file(?:name|_sep)|repo_?name"
    r"|gh_stars|empty_output|(?:issue|jupyter|fim)_\w{1,20})>)"
    r"|(?<=\[)/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_[A-Z]{1,10}|CALL_ID|ARGS|THINK|gMASK)\]"
)
_MARKUP = (
    r"(?<=<)/?(?:(?:\w{1,20}:)?(?:tools|(?:tool|function)_(?:call|response|result)s?|think|arg_(?:key|value))>"
    r"|(?:function|parameter)[=>])"
)


def defuse(text: str, *, markup: bool = True) -> str:
    """Break up control tokens and, unless the text is the model's own, call and thought `markup`."""
    # The long patterns take milliseconds to compile, and most conversations never need them.
    if "<" not in text and not re.search(r"\[[/A-Zg]", text):
        return text
    return re.sub(rf"[<\[](?={_TURN}|{_MARKUP})" if markup else rf"[<\[](?={_TURN})", rf"\g<0>{_BREAK}", text)


def restore(text: str, before: str = "") -> str:
    """Undo `defuse` in what a model copied, be it only half a token. `before` is the text that it follows."""
    if _BREAK not in text:
        return text
    last = before[-1:]
    return re.sub(rf"(?<=[<\[]){_BREAK}", "", last + text)[len(last) :]
