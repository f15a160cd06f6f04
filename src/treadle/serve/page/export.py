"""A chat as Markdown, with no more than the page shows of it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from treadle.serve.ag_ui_messages import Json
from treadle.serve.page import calls
from treadle.timeline import CallRecord


def as_markdown(view: Json, records: Mapping[str, CallRecord]) -> str:
    """A view has only the start of a long result, so `records` give the whole."""
    blocks = [f"# {view['title']}", *(block for item in view["items"] for block in _blocks(item, records))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _blocks(item: Json, records: Mapping[str, CallRecord]) -> Iterator[str]:
    match item["kind"]:
        case "user":
            yield from ("## You", item["text"], item["remark"])
        case "answer":
            yield from ("## Assistant", item["text"], "(This answer is not complete.)" * item["partial"])
            yield "\n".join(f"- {each['title']} {each['url']}".rstrip() for each in item["sources"])
        case "call":
            result = calls.readable(calls.result(records[item["id"]]))
            text = f"{item['name']}\n{item['arguments']}\n\n{result}".strip()
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            yield from (f"## Tool: {item['words']}", f"{fence}\n{text}\n{fence}", item["remarks"])
            for inner in item["nested"]:
                yield from _blocks(inner, records)
            if item["hidden"]:
                yield f"({item['hidden']:,} more calls inside it are left out. In all: {item['tally']}.)"
    yield from (f"(File: {file['name']})" for file in item.get("files", ()))
