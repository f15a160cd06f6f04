"""Raw completions: the caller writes the start of the model's turn, and sees how likely each token was."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from treadle.core.effects import Flow
from treadle.core.errors import Failure
from treadle.core.events import Text
from treadle.core.usage import Usage
from treadle.models.control_tokens import restore
from treadle.models.schemas import Schema, for_grammar
from treadle.models.server import Server

_CANDIDATES = 20  # the most that Ollama gives


class Frame(NamedTuple):
    """What the model's chat template puts around turns, with thinking off."""

    opening: str
    to_user: str
    to_assistant: str


class Token(NamedTuple):
    text: str
    chance: float
    rivals: dict[str, float]  # the likeliest tokens in its place, itself among them


class Completion(NamedTuple):
    text: str
    cut_off: bool
    tokens: list[Token]  # empty unless candidates were asked for


class Ending(NamedTuple):
    cut_off: bool
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int


class Completer(ABC):
    """The requests that go into one reply, all at temperature 0."""

    no_thinking: ClassVar[dict[str, Any]]  # the settings that turn it off in a chat request
    sets_aside: ClassVar[bool] = False  # whether a prompt stays cached while one with another start is read

    def __init__(self, server: Server, settings: Mapping[str, Any]) -> None:
        self.server = server
        self.settings = {**server.defaults, **settings}
        self._longest = self._read = self._written = 0

    @abstractmethod
    def parameter_count(self) -> Flow[int]:
        """The model's size, or 0 if the server does not say."""

    @property
    @abstractmethod
    def sees_images(self) -> bool: ...

    @abstractmethod
    def _render(self, messages: list[dict[str, str]]) -> Flow[str]:
        """The messages in the model's own template, up to where its reply starts."""

    @abstractmethod
    def _request(
        self, prompt: str, limit: int, stop: Sequence[str], schema: Schema | None, candidates: int
    ) -> tuple[str, dict[str, Any]]:
        """The path and the body."""

    @abstractmethod
    def _piece(self, document: dict[str, Any]) -> tuple[str, Any, Ending | None]:
        """One document of the response: its text, its log probabilities, and the counts if it is the last."""

    @property
    def usage(self) -> Usage:
        """The prompts mostly repeat each other, and the loop takes the input for the conversation's size."""
        return Usage(self._longest, self._written, max(self._longest - self._read, 0), billed=0.0)

    @property
    def output_limit(self) -> int | None:
        """The user's own limit on an answer's tokens, under any of its names."""
        settings = self.settings | self.settings.get("options", {})
        limits = (
            settings.get(name) for name in ("max_tokens", "max_completion_tokens", "n_predict", "num_predict")
        )
        return next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)

    def preload(self, prefixes: Sequence[str]) -> Flow[None]:
        """A hint that many prompts start with these, in later processes too. Each extends the one before."""
        yield from ()

    def recall(self, question: str, ask: Flow[bool]) -> Flow[bool]:
        """The outcome of `ask`, which is run only the first time that this question comes up."""
        known: dict[str, bool] = self.server.facts.setdefault(__name__, {})
        if question not in known:
            known[question] = yield from ask
        return known[question]

    def frame(self) -> Flow[Frame | None]:
        """None if the template does not keep turns apart."""
        roles = ("system", "user", "assistant", "user")
        marks = [f"TURN{number}" for number in range(len(roles))]
        rest = yield from self._render(
            [{"role": role, "content": mark} for role, mark in zip(roles, marks, strict=True)]
        )
        between = []
        for mark in marks:
            before, found, rest = rest.partition(mark)
            if not found:
                return None
            between.append(before)
        if rest.rstrip().endswith("<think>"):
            rest += "\n</think>\n"
        # The opening's later lines may hold today's date, which would spoil every cache overnight.
        opening = "".join(between[0].splitlines(keepends=True)[:1])
        return Frame(opening, between[-1], rest)

    def complete(
        self,
        prompt: str,
        limit: int,
        *,
        stop: Sequence[str] = (),
        schema: Schema | None = None,
        candidates: int = 0,
        show: bool = False,
        trim: bool = False,
    ) -> Flow[Completion]:
        """With `schema`, the text is JSON that fits it. With `show`, it is yielded as it comes.

        `trim` drops the spaces that it starts with.
        """
        path, body = self._request(prompt, limit, stop, schema and for_grammar(schema), candidates)
        # llama-server hangs up after a stream without saying so, which would fail the request that is next.
        body["stream"] = show
        pieces: list[str] = []
        tokens: list[Token] = []
        endings: list[Ending] = []

        def take(document: dict[str, Any]) -> Flow[None]:
            text, logprobs, ending = self._piece(document)
            if show:
                text = restore(text, before=pieces[-1] if pieces else prompt)
            if trim and not pieces:
                text = text.lstrip()
            if text:
                pieces.append(text)
            tokens.extend(map(_token, logprobs or ()))
            if ending:
                endings.append(ending)
            if show and text:
                yield Text(text)

        yield from self.server.stream(path, body, take)
        if not endings:
            raise Failure("transient", "The reply ended before it was complete.")
        ending = endings[-1]
        self._longest = max(self._longest, ending.prompt_tokens)
        self._read += ending.prompt_tokens - ending.cached_tokens
        self._written += ending.output_tokens
        return Completion("".join(pieces), ending.cut_off, tokens)

    def chance(self, prompt: str, token: str) -> Flow[float]:
        """How likely this token is to come next."""
        return (yield from self._rivals(prompt)).get(token, 0.0)

    def _rivals(self, prompt: str) -> Flow[dict[str, float]]:
        step = yield from self.complete(prompt, 1, candidates=_CANDIDATES)
        # A server that gives no probabilities has still shown which token it likes best.
        return step.tokens[0].rivals if step.tokens else {step.text: 1.0}

    def weigh(self, prompt: str, options: Sequence[str]) -> Flow[dict[str, float]]:
        """Each option's share of the chance that one of them comes next. None may start with another.

        Only the likeliest branch is followed, so the options on another split its share evenly.
        """
        shares = dict.fromkeys(options, 1 / len(options))
        rests = {option: option for option in options}
        while len(rests) > 1:
            rivals = yield from self._rivals(prompt)
            branches = {
                token: [option for option, rest in rests.items() if _agree(token, rest)] for token in rivals
            }
            fitting = {token: rivals[token] for token in rivals if branches[token]}
            if not fitting:
                break
            scale = sum(shares[option] for option in rests) / sum(fitting.values())
            shares |= dict.fromkeys(rests, 0.0)
            for token, chance in fitting.items():
                for option in branches[token]:
                    shares[option] += chance * scale / len(branches[token])
            best = max(fitting, key=fitting.__getitem__)
            prompt += best
            rests = {option: rests[option][len(best) :] for option in branches[best]}
        return shares


def _agree(token: str, text: str) -> bool:
    return bool(token) and (text.startswith(token) or token.startswith(text))


def _token(entry: dict[str, Any]) -> Token:
    rivals = {rival["token"]: math.exp(rival["logprob"]) for rival in entry.get("top_logprobs") or ()}
    return Token(entry["token"], math.exp(entry["logprob"]), rivals)
