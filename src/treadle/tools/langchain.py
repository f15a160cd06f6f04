"""LangChain tools, taken as they are. We never import LangChain: whoever has such a tool has it loaded."""

from __future__ import annotations

import sys
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from treadle.core.attachments import File, Image
from treadle.core.errors import Retry, UsageError
from treadle.tools.schema import Json
from treadle.tools.signature import Context

_BASE = "langchain_core.tools.base"


class WithArtifact(str):
    """A result's text, which the model sees, with the `artifact` that is only for the program."""

    artifact: Any


def adapt(given: Any) -> tuple[Json, Callable[..., Any]] | None:
    """The definition and function of a LangChain `BaseTool`, or None for anything else."""
    if _BASE not in sys.modules or not isinstance(given, sys.modules[_BASE].BaseTool):
        return None
    parameters = _parameters(given)
    injected = _injected(given, parameters)

    def request(context: Any, arguments: Json) -> Json:
        # What is hidden from the model, such as a user's id, is not the model's to give.
        arguments = {name: value for name, value in arguments.items() if name not in injected}
        arguments |= _from_context(given.name, injected, context)
        # A whole tool call, as only that brings back the artifact and the status.
        return {"type": "tool_call", "name": given.name, "args": arguments, "id": f"call_{uuid.uuid4().hex}"}

    async def arun(_context: Context[Any] = None, /, **arguments: Any) -> Any:
        with _failures_as_retry():
            return _value(await given.ainvoke(request(_context, arguments)))

    def run(_context: Context[Any] = None, /, **arguments: Any) -> Any:
        try:
            with _failures_as_retry():
                return _value(given.invoke(request(_context, arguments)))
        except NotImplementedError as error:
            # A subclass must define `_run`, so one that is only async defines it to raise.
            in_stub = traceback.extract_tb(error.__traceback__)[-1].name == "_run"
            if in_stub and not hasattr(given, "func") and type(given)._arun.__module__ != _BASE:
                return arun(_context, **arguments)
            raise

    only_async = getattr(given, "coroutine", None) and not getattr(given, "func", None)
    definition = {"name": given.name, "description": given.description, "parameters": parameters}
    return definition, (arun if only_async else run)


@contextmanager
def _failures_as_retry() -> Iterator[None]:
    try:
        yield
    except sys.modules[_BASE].ToolException as error:
        raise Retry(str(error)) from error


def _parameters(given: Any) -> Json:
    if given.args_schema is None and hasattr(given, "func"):  # The oldest kind, which takes one string.
        return {"type": "object", "properties": given.args, "required": list(given.args)}
    schema = given.tool_call_schema
    if not isinstance(schema, dict):
        schema = schema.model_json_schema() if hasattr(schema, "model_json_schema") else schema.schema()
    # Titles repeat the names, and the description is the tool's own: both only cost tokens.
    properties = {name: _without(inner, "title") for name, inner in schema.get("properties", {}).items()}
    return {**_without(schema, "title", "description"), "properties": properties}


def _without(schema: Any, *keys: str) -> Any:
    return {key: schema[key] for key in schema if key not in keys} if isinstance(schema, dict) else schema


def _injected(given: Any, parameters: Json) -> dict[str, bool]:
    """The arguments that LangChain hides from the model and leaves to its caller, and which are required."""
    if isinstance(given.args_schema, dict) or (given.args_schema is None and hasattr(given, "func")):
        return {}
    call_id = sys.modules[_BASE].InjectedToolCallId  # LangChain fills this one in itself.
    return {
        name: field.is_required()
        for name, field in getattr(given.get_input_schema(), "model_fields", {}).items()
        if parameters["properties"].keys().isdisjoint([name, field.alias])
        and not any(mark is call_id or isinstance(mark, call_id) for mark in field.metadata)
    }


def _from_context(tool_name: str, injected: dict[str, bool], context: Any) -> Json:
    values = {}
    for name, required in injected.items():
        if isinstance(context, Mapping) and name in context:
            values[name] = context[name]
        elif not isinstance(context, Mapping) and hasattr(context, name):
            values[name] = getattr(context, name)
        elif required:
            raise UsageError(
                f"Tool {tool_name!r} has the injected argument {name!r}. Pass context={{{name!r}: ...}}."
            )
    return values


def _value(message: Any) -> Any:
    if not hasattr(message, "status"):  # Not a ToolMessage: a LangGraph command, for one.
        return message
    content = message.content
    # LangChain takes a list of strings, even an empty one, for content blocks. It is the tool's data.
    if isinstance(content, list) and not all(isinstance(block, str) for block in content):
        parts = [_block(block) for block in content]
        content = "\n".join(parts) if all(isinstance(part, str) for part in parts) else parts
    if message.status == "error":
        raise Retry(str(content))
    if message.artifact is not None and isinstance(content, str):
        content = WithArtifact(content)
        content.artifact = message.artifact
    return content


def _block(block: Any) -> Any:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image", "base64": str(data)} | {"type": "image", "data": str(data)}:
            return Image(f"data:{block.get('mime_type', '')};base64,{data}")
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)} if url.startswith("data:"):
            return Image(url)
        case {"type": "file" | "audio" | "video", "base64": str(data)}:
            return File(f"data:{block.get('mime_type', '')};base64,{data}", name=block.get("filename"))
    return block
