"""Puts a tool's question to the person at the keyboard, a field at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from treadle import Call, Form, UsageError
from treadle.cli.screen import Screen
from treadle.review import visible

_YES, _NO = ("y", "yes", "true"), ("n", "no", "false")
_KINDS = {
    "boolean": "y or n",
    "integer": "whole number",
    "number": "number",
    "date": "such as 2030-12-31",
    "date-time": "such as 2030-12-31T18:00:00Z",
    "email": "email address",
    "uri": "URL",
}


def describe_form(call: Call, form: Form, screen: Screen) -> list[str]:
    """The bar down the side keeps the server's words from passing for our own."""
    lines = [*form.message.split("\n"), *([f"Open {form.url}"] if form.url else ()), *_fields(form)]
    bar = screen.style("  │ ", fg="yellow")
    shown = [bar + visible(line).replace("\n", " ") for line in lines]
    return [screen.style(f"? {visible(call.name)} has a question", fg="yellow", bold=True), *shown]


def fill_in(
    call: Call, form: Form, screen: Screen, read: Callable[[str], str | None]
) -> dict[str, Any] | bool:
    """The answer, or False for a no. `read` gives None for Ctrl-D, which is a no."""
    screen.note(*describe_form(call, form, screen))
    fields = form.schema.get("properties", {})
    while (word := read("Answer it? [y/n]" if fields else "Go on? [y/n]")) is not None:
        if word.strip().lower() in (*_YES, *_NO):
            break
    if word is None or word.strip().lower() in _NO:
        return False
    answer: dict[str, Any] = {}
    for name, field in fields.items():
        required = [name] if name in form.schema.get("required", ()) else []
        alone = Form("", {"type": "object", "properties": {name: field}, "required": required})
        while True:
            if (text := read(f"{' '.join(visible(name).split())}:")) is None:
                return False
            try:
                answer |= alone.check({name: _value(field, text.strip())} if text.strip() else {})
                break
            except UsageError as error:
                screen.note(screen.style(f"  {visible(str(error))}", fg="red"))
    return answer


def _fields(form: Form) -> Iterator[str]:
    for name, field in form.schema.get("properties", {}).items():
        kind = _KINDS.get(str(field.get("format"))) or _KINDS.get(str(field.get("type")), "text")
        if choices := _choices(field.get("items") or field):
            kind = ("any of " if "items" in field else "one of ") + ", ".join(choices)
        if field.get("default") is not None:
            kind += f"; Enter for {field['default']}"
        elif name not in form.schema.get("required", ()):
            kind += "; optional"
        yield f"{name} ({kind}) {field.get('description') or field.get('title', '')}".rstrip()


def _choices(field: dict[str, Any]) -> list[str]:
    titled = [each for each in field.get("oneOf") or field.get("anyOf") or () if "const" in each]
    named = [
        f"{each['const']} = {each['title']}" if "title" in each else str(each["const"]) for each in titled
    ]
    return named or list(map(str, field.get("enum", ())))


def _value(field: dict[str, Any], text: str) -> Any:
    if field.get("type") == "boolean" and text.lower() in (*_YES, *_NO):
        return text.lower() in _YES
    return [each.strip() for each in text.split(",")] if field.get("type") == "array" else text
