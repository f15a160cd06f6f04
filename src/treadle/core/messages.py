"""A conversation in no provider's format: the user says, the model replies, the tools give results.

Each message has a `wire` dict, where a protocol keeps its encoding so as to make it only once.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

from treadle.core.attachments import File
from treadle.core.forms import Form
from treadle.core.usage import Usage

Native = dict[str, Any] | None
"""A provider's own JSON fields, such as a signature. They go back unchanged, and only to the issuer."""


class CachesEncoding:
    @cached_property
    def wire(self) -> dict[object, Any]:
        return {}


@dataclass(frozen=True)
class Call:
    """A model's request to run a tool and, once it is finished, the outcome."""

    id: str
    name: str
    arguments: dict[str, Any]
    problem: str | None = field(default=None, repr=False)  # why the arguments were unusable; they are then {}
    native: Native = field(default=None, repr=False)

    result: Any = None  # what the tool returned; after reopening a saved chat, its text
    error: str | None = None  # why it failed, with the traceback if it raised
    content: str | None = field(default=None, repr=False)  # what the model is told; None until finished
    attachments: tuple[File, ...] = field(default=(), repr=False)  # for the model
    files: tuple[str, ...] = field(default=(), repr=False)  # paths, for the person
    seconds: float = field(default=0.0, repr=False, compare=False)
    # Set on a call that waits for approval because the same one may have had its effect already.
    # Only an answer to this very call may approve it: never `--yes`, or "always allow".
    may_have_run: bool = field(default=False, repr=False, compare=False)
    # Set by a model that wants the person's approval for this call, whatever its tool: the reason.
    doubt: str | None = field(default=None, repr=False)
    # Set on a call that waits for approval once more, because what it would act on has changed.
    outdated: bool = field(default=False, repr=False, compare=False)
    # Set on a call that waits for approval once more, because an edit did not suit its tool: the problem.
    bad_edit: str = field(default="", repr=False, compare=False)
    # Set on a call that waits because its tool has put a question to the person.
    form: Form | None = field(default=None, repr=False, compare=False)
    cause: str = field(default="", repr=False, compare=False)  # of its failure, with no traceback
    hosted: bool = field(default=False, repr=False)  # The provider runs it, within a reply.
    # Set on a call that a script makes: the id of the call to `run_code`.
    script: str = field(default="", repr=False, compare=False)

    @property
    def images(self) -> tuple[File, ...]:
        return tuple(file for file in self.attachments if file.kind == "image")

    @property
    def warning(self) -> str:
        """What a person who is asked to approve this call should know, beyond what it does."""
        repeat = "The same call may already have had its effect." if self.may_have_run else None
        changed = "What it acts on has changed since you were first asked." if self.outdated else None
        undone = f"An edit did not suit the tool, and was undone: {self.bad_edit}." if self.bad_edit else None
        return " ".join(filter(None, [repeat, changed, undone, self.doubt]))


@dataclass(frozen=True)
class Citation:
    """A source that the provider gives for a reply. Any field may be empty."""

    url: str = ""
    title: str = ""
    quote: str = ""  # the source's words
    claim: str = ""  # the words of the reply that it is given for


@dataclass(frozen=True)
class Passage:
    """A stretch of a reply: visible text or, if `reasoning`, the model's thoughts or its provider's work."""

    text: str
    reasoning: bool = False
    native: Native = None
    citations: tuple[Citation, ...] = ()
    hosted: Call | None = None  # the provider's own tool that starts or ends here
    resume: Native = None  # the request's fields with which a paused reply goes on


@dataclass(frozen=True)
class Said(CachesEncoding):
    """A message in the user's role: from the user, from a parent agent, or a note from Treadle."""

    parts: tuple[str | File, ...]
    by: Literal["user", "agent", "treadle"] = "user"
    id: str = ""  # the sender's own, to recognise a message that is sent twice; never shown to a model
    typed_at: int | None = None  # which part the user typed, as against attached; by default the last text
    sent: bool = False  # by `chat.send`, so it joins the work that is under way
    shared: int = 0  # how many characters other conversations start with too, and so are worth caching

    @property
    def typed(self) -> str:
        """The user's own words, without what is attached to them."""
        parts = self.parts if self.typed_at is None else (self.parts[self.typed_at],)
        return next((part for part in reversed(parts) if isinstance(part, str) and part.strip()), "")

    @property
    def text(self) -> str:
        return "\n\n".join(part for part in self.parts if isinstance(part, str))

    @cached_property
    def attachments(self) -> tuple[File, ...]:
        return tuple(part for part in self.parts if isinstance(part, File))


@dataclass(frozen=True)
class Reply(CachesEncoding):
    """One reply, its parts in the order that they came."""

    parts: tuple[Passage | Call, ...]
    usage: Usage = field(default_factory=Usage)
    finish: Literal["stop", "length", "refusal", "interrupted", "paused"] = "stop"
    issuer: str = ""  # who may be sent the parts' native fields; "" once they are retired
    refusal: str = ""  # the provider's reason for refusing, where it gives one apart from the text
    attachments: ClassVar[tuple[File, ...]] = ()

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Passage) and not part.reasoning])

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]

    @property
    def hosted_calls(self) -> list[Call]:
        """Those of the provider's own tools, such as a web search, that finished within this reply."""
        hosted = [part.hosted for part in self.parts if isinstance(part, Passage)]
        return [call for call in hosted if call and call.content is not None]

    @property
    def citations(self) -> list[Citation]:
        cited = (each for part in self.parts if isinstance(part, Passage) for each in part.citations)
        return list(dict.fromkeys(cited))

    @property
    def sources(self) -> list[Citation]:
        return sources(self.citations)

    @property
    def partial(self) -> bool:
        """Whether this is only the start of an answer: it was stopped, or cut at the output limit."""
        return self.finish not in ("stop", "refusal") and not self.calls and bool(self.text.strip())

    def followed_by(self, rest: Reply) -> Reply:
        """This partial reply and the rest of it, as one."""
        start = [part for part in self.parts if isinstance(part, Passage) and not part.resume]
        if self.finish != "paused" or self.issuer != rest.issuer:
            # The model began again, as some will.
            again = rest.text.lstrip().startswith(self.text.strip())
            kept = (
                part
                for part in start
                if part.hosted or (not again and (part.citations or not part.reasoning))
            )
            start = [replace(part, native=None) for part in kept]
        return replace(rest, parts=(*start, *rest.parts))


def sources(citations: list[Citation]) -> list[Citation]:
    """The first citation of each source."""
    firsts: dict[str, Citation] = {}
    for citation in citations:
        firsts.setdefault(citation.url or citation.title, citation)
    return list(firsts.values())


@dataclass(frozen=True)
class Results(CachesEncoding):
    """Every call of the reply before, finished, in call order."""

    calls: tuple[Call, ...]

    @cached_property
    def attachments(self) -> tuple[File, ...]:
        return tuple(file for call in self.calls for file in call.attachments)


Message = Said | Reply | Results


class Transcript(tuple[Message, ...]):
    """The conversation so far. A tool or approval predicate with a parameter of this type is given it."""

    @property
    def attachments(self) -> tuple[File, ...]:
        """Of every prompt and result, the oldest first."""
        return tuple(file for each in self for file in each.attachments)
