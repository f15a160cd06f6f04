"""Reads a request in any protocol, and rejects what a strict provider of that protocol would."""

import hashlib
import json
import re
from dataclasses import dataclass, field

PLACEHOLDER = "skip_thought_signature_validator"
ID_PATTERNS = {"anthropic": r"[A-Za-z0-9_-]+", "responses": r"[A-Za-z0-9_-]{1,64}"}
NAME_PATTERN = r"[A-Za-z_][A-Za-z0-9_-]{0,63}"


class Rejected(Exception):
    pass


@dataclass
class Turn:
    role: str  # "user", "assistant" or "tool"
    text: str = ""
    calls: list = field(default_factory=list)  # (id, name, arguments)
    id: str | None = None  # of the call that a tool turn answers
    images: int = 0
    signatures: list = field(default_factory=list)  # (signature, how many history items come before it)
    hosted: bool = False  # it holds steps of the provider's own tools


class Seen:
    """One chat request: `body` as it came, and `system`, `tools` (names) and `turns` in neutral terms."""

    def __init__(self, protocol, path, headers, raw):
        self.protocol, self.path, self.headers, self.raw = protocol, path, headers, raw
        self.system, self.tools, self.turns = "", [], []
        self.body, self.history = {}, []

    @property
    def results(self):
        return [turn.text for turn in self.turns if turn.role == "tool"]

    @property
    def may_call(self):
        choice = self.body.get("tool_choice") or self.body.get("toolConfig")
        return bool(self.tools) and "none" not in json.dumps(choice).lower()

    def signature(self, length=None):
        """Anthropic binds a signature to all that came before it; the others, to the model."""
        bound = [self.protocol, self.body.get("model", self.path)]
        if self.protocol == "anthropic":
            bound += [self.system, self.body.get("tools"), self.history[:length]]
        unmarked = re.sub(r', "cache_control": \{[^}]*\}', "", json.dumps(bound))  # Marks may move.
        return hashlib.sha256(unmarked.encode()).hexdigest()[:32]

    def check(self):
        try:
            self.body = json.loads(
                self.raw.decode(), parse_constant=lambda word: need(False, f"{word} in JSON")
            )
            json.dumps(self.body, ensure_ascii=False).encode()
            self.history = self.body[
                {"responses": "input", "gemini": "contents"}.get(self.protocol, "messages")
            ]
            READERS[self.protocol](self)
        except (LookupError, TypeError, ValueError) as error:
            raise Rejected(f"malformed request: {error!r}") from error
        need(len(set(self.tools)) == len(self.tools), "tool names must be unique")
        need(all(re.fullmatch(NAME_PATTERN, name) for name in self.tools), "bad tool name")
        need(self.tools or "tool_choice" not in self.body, "a choice of tool needs tools")
        need(self.turns and self.turns[0].role == "user", "the first message must be the user's")
        prefill_is_allowed = self.protocol in ("chat", "ollama") or self.turns[-1].hosted
        need(self.turns[-1].role != "assistant" or prefill_is_allowed, "the last message is the assistant's")
        self._check_turns()

    def _check_turns(self):
        waiting, used = [], set()
        for turn in self.turns:
            if turn.role == "tool":
                need(
                    waiting and waiting.pop(0) == turn.id,
                    f"result {turn.id} answers no call, or is out of order",
                )
                continue
            need(not waiting, f"calls {waiting} have no results")
            need(turn.text.strip() or turn.calls or turn.images or turn.hosted, f"empty {turn.role} message")
            for id, name, arguments in turn.calls:
                need(re.fullmatch(ID_PATTERNS.get(self.protocol, r"(?s).+"), id), f"bad call id {id!r}")
                need(id not in used, f"call id {id} is used twice")
                need(re.fullmatch(NAME_PATTERN, name), f"bad name in a call: {name!r}")
                need(isinstance(arguments, dict), "arguments must be an object")
                used.add(id)
                waiting.append(id)
            for signature, position in turn.signatures:
                need(signature == self.signature(position), "a seal is foreign, or is bound to other history")
        need(not waiting, f"calls {waiting} have no results")


def need(condition, message):
    if not condition:
        raise Rejected(message)


def _content(content):
    """The text of a string or a list of blocks, and the number of images."""
    if not isinstance(content, list):
        return content or "", 0
    images = sum("image" in block["type"] for block in content)
    return "".join(block.get("text", "") for block in content), images


def _chat(seen):
    seen.tools = [tool["function"]["name"] for tool in seen.body.get("tools", ())]
    for position, message in enumerate(seen.history):
        text, images = _content(message["content"])
        if message["role"] in ("system", "developer"):
            need(position == 0, "the system message must come first")
            seen.system = text
            continue
        need(not images or message["role"] == "user", "only the user may send pictures")
        turn = Turn(
            message["role"], text, [], message.get("tool_call_id"), images + len(message.get("images", ()))
        )
        for call in message.get("tool_calls", ()):
            arguments = call["function"]["arguments"]
            arguments = arguments if seen.protocol == "ollama" else json.loads(arguments)
            turn.calls.append((call["id"], call["function"]["name"], arguments))
        turn.signatures = [(detail["data"], position) for detail in message.get("reasoning_details", ())]
        seen.turns.append(turn)


def _responses(seen):
    need(seen.body["store"] is False, "nothing may be stored")
    seen.system, seen.tools = (
        seen.body.get("instructions", ""),
        [t["name"] for t in seen.body.get("tools", ())],
    )
    for tool in seen.body.get("tools", ()):
        schema = tool["parameters"]
        fits = schema.get("additionalProperties") is False and {*schema["properties"]} == {
            *schema.get("required", ())
        }
        need(fits or not tool["strict"], "the tool's parameters are not closed and all required")
    for position, item in enumerate(seen.history):
        kind = item.get("type", "message")
        if item.get("role") == "developer":
            seen.system = _content(item["content"])[0]
            continue
        if kind == "function_call_output" or item.get("role") == "user":
            text, images = _content(item.get("output", item.get("content")))
            seen.turns.append(Turn(item.get("role", "tool"), text, [], item.get("call_id"), images))
            continue
        if not seen.turns or seen.turns[-1].role != "assistant":
            seen.turns.append(Turn("assistant"))
        turn = seen.turns[-1]
        if kind == "reasoning":
            following = seen.history[position + 1]
            need(following.get("role") != "user", "an item lacks its required following item")
            need("id" not in item or "id" in following, "an item lacks its required following item")
            turn.signatures.append((item["encrypted_content"], position))
        elif kind == "function_call":
            turn.calls.append((item["call_id"], item["name"], json.loads(item["arguments"])))
        elif kind == "message":
            turn.text += _content(item["content"])[0]


def _anthropic(seen):
    version = seen.body["anthropic_version"] if ":stream" in seen.path else seen.headers["anthropic-version"]
    need(seen.body["max_tokens"] > 0 and version, "a required field is missing")
    need(seen.body.get("tool_choice", {}).get("type") not in ("any", "tool"), "forced tool use")
    need(seen.raw.count(b'"cache_control"') <= 4, "too many cache marks")
    seen.system, seen.tools = (
        _content(seen.body.get("system"))[0],
        [t["name"] for t in seen.body.get("tools", ())],
    )
    for position, message in enumerate(seen.history):
        blocks = message["content"]
        need(blocks and blocks[-1]["type"] != "thinking", "a message is empty, or ends in thought")
        need(all(block["text"].strip() for block in blocks if block["type"] == "text"), "blank text block")
        results = [block for block in blocks if block["type"] == "tool_result"]
        need(blocks[: len(results)] == results, "results must come first")
        for block in results:
            text, images = _content(block["content"])
            need(text or not block.get("is_error"), "an error result is empty")
            seen.turns.append(Turn("tool", text, [], block["tool_use_id"], images))
        if rest := blocks[len(results) :]:
            text, images = _content(rest)
            calls = [(b["id"], b["name"], b["input"]) for b in rest if b["type"] == "tool_use"]
            signatures = [(b["signature"], position) for b in rest if b["type"] == "thinking"]
            hosted = any(block["type"] == "server_tool_use" for block in rest)
            seen.turns.append(Turn(message["role"], text, calls, None, images, signatures, hosted))
            open_at_end = rest[-1]["type"] == "server_tool_use" and not calls
            need(not open_at_end or message is seen.history[-1], "a server tool's call has no result")


def _gemini(seen):
    seen.system = "".join(part["text"] for part in seen.body.get("systemInstruction", {}).get("parts", ()))
    seen.tools = [one["name"] for tool in seen.body.get("tools", ()) for one in tool["functionDeclarations"]]
    for position, content in enumerate(seen.history):
        parts = content["parts"]
        if results := [part["functionResponse"] for part in parts if "functionResponse" in part]:
            need(len(results) == len(parts) == len(seen.turns[-1].calls), "one response for each call")
            for result in results:
                (text,) = result["response"].values()
                seen.turns.append(Turn("tool", text, [], result["id"]))
            continue
        calls = [part for part in parts if "functionCall" in part]
        need(not calls or calls[0].get("thoughtSignature"), "the first call has no seal")
        signatures = [part["thoughtSignature"] for part in parts if "thoughtSignature" in part]
        turn = Turn(
            {"model": "assistant", "user": "user"}[content["role"]],
            "".join(part.get("text", "") for part in parts if not part.get("thought")),
            [tuple(part["functionCall"][key] for key in ("id", "name", "args")) for part in calls],
            images=sum("inlineData" in part for part in parts),
            signatures=[(signature, position) for signature in signatures if signature != PLACEHOLDER],
        )
        seen.turns.append(turn)


READERS = {
    "chat": _chat,
    "ollama": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
}
