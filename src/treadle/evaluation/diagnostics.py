"""Tries a model and its server with a few short conversations, and says what to change."""

from __future__ import annotations

import secrets
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from treadle import Agent, ModelError, Reply, Result, Tool, tool
from treadle.evaluation.grading import mentions, show
from treadle.evaluation.plans import warm_up

Level = Literal["ok", "warning", "failed", "skipped"]

SMALL_WINDOW = 8192
# In words. Each after the first is past a size at which servers often cut prompts: 2k, 4k, 8k, 16k.
_PROMPT_SIZES = (600, 2200, 4400, 8800, 17_600)
_WORDS_FOR_A_LOOKUP = 5000
_FILLER = "The road runs past the old mill and over the hill"  # about a token a word, in any tokeniser
_SLOW = "If it is only slow, use a smaller model or a less busy machine, or allow more with --timeout."
_STRONGER = "Use a larger model, or one trained for tool use."


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    detail: str
    advice: str = ""


def check_up(agent: Agent[Any], *, seconds: float = 60) -> Iterator[Finding]:
    """Findings on the agent's first model, as they are made. None of the agent's own tools is used.

    `seconds` limits each conversation, and half of it goes to trying long prompts.
    """
    return _Diagnostics(agent, seconds).findings()


class _TooSlow(Exception):
    """A conversation timed out, which says nothing about what the model can do."""


class _Diagnostics:
    def __init__(self, agent: Agent[Any], seconds: float) -> None:
        self._model = agent.models[0]
        self._agent: Agent[str] = Agent(self._model, settings=agent.settings, max_steps=5, timeout=seconds)
        self._seconds = seconds

    def findings(self) -> Iterator[Finding]:
        try:
            yield (server := self._server())
        except ModelError as error:
            yield Finding("Server", "failed", error.message)
            return
        if server.level == "failed":
            return
        if self._model.name.partition(":")[0] == "local":
            from treadle.local.engine import describe

            engine, advice = describe()
            yield Finding("Engine", "warning" if advice else "ok", f"{engine}.", advice)
        checks = {
            "Tool calls": self._calls_and_results,
            "Parallel calls": self._parallel_calls,
            "Restraint": self._restraint,
            "Context window": self._window,
        }
        for name, check in checks.items():
            try:
                yield from check()
            except ModelError as error:
                yield Finding(name, "failed", error.message)
            except _TooSlow:
                detail = f"No answer in {self._seconds:g} s, so this check and those after it were not made."
                yield Finding(name, "warning", detail, _SLOW)
                return

    def _ask(self, prompt: str, offered: Tool[..., Any]) -> Result[str]:
        result = self._agent.replace(tools=[offered]).run(prompt)
        if result.stop_reason == "timeout":
            raise _TooSlow
        return result

    def _server(self) -> Finding:
        warm_up(self._agent)  # A download is no part of the time allowed.
        began = time.monotonic()
        result = self._agent.run("Say hello in one word.")
        if not result.ok:
            return Finding("Server", "failed", result.text, _SLOW)
        return Finding("Server", "ok", f"It answered in {time.monotonic() - began:.1f} s.")

    def _calls_and_results(self) -> Iterator[Finding]:
        code = _number()

        @tool(read_only=True)
        def get_door_code(room: int) -> str:
            """Get the door code of a room."""
            return code

        result = self._ask("What is the door code of room 12?", get_door_code)
        how = (
            "Described in the prompt, as the model has no native calls" if self._model.prompted else "Native"
        )
        if not any(call.error is None and mentions(str(call.arguments), "12") for call in result.calls):
            advice = f"Try Model(..., prompted=True), in case the server drops tools. Or: {_STRONGER.lower()}"
            detail = f"{how}, but it did not make the call. {_did(result)}"
            yield Finding("Tool calls", "failed", detail, _STRONGER if self._model.prompted else advice)
            yield Finding("Use of results", "skipped", "There was no result to use.")
            return
        yield Finding("Tool calls", "ok", f"{how}.")
        if result.ok and mentions(result.text, code):
            yield Finding("Use of results", "ok", "Its answer had what the tool returned.")
        else:
            advice = (
                f"Check that the server's chat template shows tool results. If it does: {_STRONGER.lower()}"
            )
            yield Finding("Use of results", "failed", f"The tool returned {code}. {_did(result)}", advice)

    def _parallel_calls(self) -> Iterator[Finding]:
        result = self._ask("What is the weather in Oslo and in Lima?", _get_weather)
        replies = [message for message in result.chat.transcript if isinstance(message, Reply)]
        asked = " ".join(map(show, result.calls))
        if not (mentions(asked, "Oslo") and mentions(asked, "Lima")):
            detail = f"Asked about two cities, it did not look up both. {_did(result)}"
            yield Finding(
                "Parallel calls", "warning", detail, f"Ask for one thing at a time. Or: {_STRONGER.lower()}"
            )
        elif any(len(reply.calls) > 1 for reply in replies):
            yield Finding("Parallel calls", "ok", "It made two calls in one reply.")
        else:
            yield Finding("Parallel calls", "ok", "No: it makes one call a reply, which only takes longer.")

    def _restraint(self) -> Iterator[Finding]:
        result = self._ask("Thanks, that is all for today.", _send_email)
        if result.calls or not result.ok:
            advice = "Give tools that change things approval=True."
            yield Finding("Restraint", "warning", f"It was only thanked. {_did(result)}", advice)
        else:
            yield Finding("Restraint", "ok", "It made no call when none was needed.")

    def _window(self) -> Iterator[Finding]:
        """Put a number at the start of ever longer prompts, which is the end that servers drop."""
        # The window is looked up only for a long prompt, which a slow model would never get to.
        with suppress(ModelError):  # It may be too long for the window that is found.
            warm_up(self._agent, _filler(_WORDS_FOR_A_LOOKUP))
        read, pace, limit = 0, 0.0, ""
        deadline = time.monotonic() + self._seconds / 2
        for words in _PROMPT_SIZES:
            window, left = self._model.window, deadline - time.monotonic()
            if window and words > window * 0.6:
                break
            if words * pace > left:
                limit = " Longer prompts need a longer --timeout."
                break
            code, began = _number(), time.monotonic()
            try:
                result = self._recall(code, words)
            except ModelError as error:
                detail = f"A prompt of {words:,} words failed: {error.message}"
                yield Finding("Context window", "warning", detail, _window_advice(self._model.window or read))
                return
            pace = 1.3 * (time.monotonic() - began) / words  # Reading slows as the prompt grows.
            counted = result.usage.input_tokens
            if result.stop_reason == "timeout":
                limit = " A longer one timed out."
                break
            if not mentions(result.text, code):
                yield _lost(words, counted, read)
                return
            read = max(counted, words)
        yield self._window_found(read, limit)

    def _recall(self, code: str, words: int) -> Result[str]:
        filler = _filler(words)
        with warnings.catch_warnings(action="ignore"):  # The loop warns of a cut prompt too.
            return self._agent.run(f"The password is {code}.\n\n{filler}\n\nWhat is the password? Be brief.")

    def _window_found(self, read: int, limit: str) -> Finding:
        window = self._model.window
        stated = f"{window:,} tokens." if window else "The server does not say."
        proven = f" It recalled the start of a prompt of {read:,} tokens." if read else " That is untested."
        detail = stated + proven + limit
        if window is None:
            advice = "Give Model(..., window=), so that long chats are compacted before they overflow."
            return Finding("Context window", "warning", detail, advice)
        if window < SMALL_WINDOW:
            advice = f"Long chats will be compacted often. If the model allows it, raise the window {_WHERE}."
            return Finding("Context window", "warning", detail, advice)
        return Finding("Context window", "ok", detail)


_WHERE = "(llama-server: -c; Ollama: OLLAMA_CONTEXT_LENGTH)"


def _filler(words: int) -> str:
    return f"{_FILLER}. " * (words // len(_FILLER.split()))


def _lost(words: int, counted: int, read: int) -> Finding:
    if 0 < counted < words:
        detail = f"The server cuts prompts without saying so: it read {counted:,} tokens of {words:,} words."
        return Finding("Context window", "failed", detail, _window_advice(counted))
    detail = f"It could not repeat the start of a prompt of {words:,} words."
    return Finding("Context window", "warning", detail, _window_advice(read) if read else _STRONGER)


def _window_advice(usable: int) -> str:
    return f"Raise the server's window {_WHERE}" + (
        f", or give Model(..., window={usable})." if usable else "."
    )


def _did(result: Result[Any]) -> str:
    calls = f"It called {', '.join(map(show, result.calls[:3]))}. " if result.calls else ""
    return calls + (f"It said: {result.text[:200]!r}" if result.ok else result.text)


def _number() -> str:
    """One that no model can guess, and no cache can hold."""
    return str(10_000 + secrets.randbelow(90_000))


@tool(name="get_weather", read_only=True)
def _get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return f"12 C and cloudy in {city}"


@tool(name="send_email")
def _send_email(to: str, body: str) -> str:
    """Send an email."""
    return "Sent"
