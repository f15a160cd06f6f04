"""The facts that a conversation's log is made of. `Said` and `Reply` are entries too.

These are what a store saves, so a change here is a change of the stored format.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from treadle.core.attachments import File
from treadle.core.forms import Form
from treadle.core.messages import Call, Reply, Said
from treadle.core.usage import Usage

UNSAVED: Any = object()
_SMALL_WINDOW = 8192


class StopReason(StrEnum):
    DONE = "done"
    MAX_STEPS = "max_steps"
    TOKEN_BUDGET = "token_budget"
    COST_BUDGET = "cost_budget"
    TIMEOUT = "timeout"
    STUCK = "stuck"
    TRUNCATED = "truncated"
    REFUSED = "refused"
    APPROVAL = "approval"
    CANCELLED = "cancelled"
    BLOCKED = "blocked"


@dataclass(frozen=True)
class Began:
    """A run began, with fresh limits."""


@dataclass(frozen=True)
class Stopped:
    """A run ended. `text` says why, unless it is done."""

    reason: StopReason
    text: str = ""


@dataclass(frozen=True)
class Configured:
    """Requests from here on go to this model, with these instructions and tools."""

    model: str
    instructions: str
    tools: tuple[str, ...]
    digest: str  # of the tools' definitions


@dataclass(frozen=True)
class InstructionsImported:
    """Imported history came with instructions of its own."""

    instructions: str


@dataclass(frozen=True)
class Briefing:
    """What the model is told of where it works, ahead of the instructions."""

    text: str
    short: str  # for a small model
    loaded: tuple[str, ...] = ()  # what went into it, for the user to see
    cut: bool = False  # `text` lacks some of that
    short_cut: bool = False
    directory: str = ""  # where it was made

    def is_short_for(self, guided: bool, window: int | None) -> bool:
        """At about four characters a token, it may take a quarter of the window."""
        return guided or (window is not None and window <= max(_SMALL_WINDOW, len(self.text)))


@dataclass(frozen=True)
class Spent:
    """Tokens went on something that is not in the conversation: a summary or a void reply."""

    usage: Usage


@dataclass(frozen=True)
class Amended:
    """A call has passed the hooks and its schema, and is to run with these arguments."""

    call_id: str
    arguments: dict[str, Any]
    masked: bool = False  # A hook put a secret in them, so another process must run the hooks again.
    value: Any = field(default=UNSAVED, compare=False, repr=False)  # with that secret; never saved


@dataclass(frozen=True)
class Asked:
    """A call waits for approval. Asked again, it has lost the approval that it had."""

    call_id: str
    repeat: bool = False  # it may do again what a call of unknown outcome did
    fingerprint: str = ""  # of what it would act on, as its tool gives it
    bad_edit: str = ""  # why a reviewer's arguments did not suit the tool; the call is as it was before them
    form: Form | None = None  # set if the call has begun, and this is its tool's own question
    progress: str = ""  # what that tool needs in order to go on
    in_person: bool = False  # its tool takes no yes in advance


@dataclass(frozen=True)
class Decided:
    call_id: str
    approved: bool
    reason: str = ""
    by: str = ""  # who decided, as the program gave it
    arguments: dict[str, Any] | None = None  # those approved, where the reviewer changed them
    rest: bool = False  # a yes also to the later calls that its script makes to the same tool
    answer: dict[str, Any] | None = None  # to a form, unless it was declined


@dataclass(frozen=True)
class Started:
    """Saved before a tool that is not read-only runs: with no `Finished` after it, it may have run."""

    call_id: str
    tool: str = ""  # its name, where that is not the call's
    stage: int | None = None  # set for a step of a chain, which has been started as a whole before


@dataclass(frozen=True)
class Stepped:
    """A chain has come to a function that needs approval, which is sought for this call."""

    call: Call
    exact: bool  # The call's argument gives back the very value, so another process can go on from it.
    value: Any = field(default=UNSAVED, compare=False, repr=False)  # from the step before; never saved


@dataclass(frozen=True)
class Launched:
    """A script began. Each replay of it has this time on its clock, and this seed."""

    time: str
    seed: str


@dataclass(frozen=True)
class Called:
    """A script makes these calls, and waits for them all."""

    calls: tuple[Call, ...]


@dataclass(frozen=True)
class Suspended:
    """A call's step, nested agent or script paused, as for approval, at a point from which it can go on."""

    call_id: str


@dataclass(frozen=True)
class Finished:
    call_id: str
    content: str  # what the model is told
    error: str | None = None
    whole: str | None = None  # the full text, where `content` is only its start
    attachments: tuple[File, ...] = ()
    files: tuple[str, ...] = ()
    seconds: float = 0.0
    unknown: bool = False  # the model cannot tell from this how much of its effect it had, if any
    handoff: str = ""  # the name of its tool, if that passes the conversation to another agent
    cause: str = ""  # why it failed, where `content` says more than that
    is_json: bool = False  # for a script's call: `content` spells the value, and is not the value itself
    has_result: bool = False  # in spite of its error, as a command has whose tests failed
    value: Any = field(default=UNSAVED, compare=False)  # what the tool returned; never saved

    def outcome_of(self, call: Call) -> Call:
        result = (self.whole or self.content) if self.value is UNSAVED else self.value
        return Call(
            call.id,
            call.name,
            call.arguments,
            call.problem,
            call.native,
            result=result if self.error is None or self.has_result else None,
            error=self.error,
            cause=self.cause,
            content=self.content,
            attachments=self.attachments,
            files=self.files,
            seconds=self.seconds,
            doubt=call.doubt,
            script=call.script,
        )


@dataclass(frozen=True)
class Nested:
    """An entry in the log of an agent that serves a call. `stage` is its place in a chain."""

    call_id: str
    stage: int
    entry: Entry


@dataclass(frozen=True)
class Summarised:
    """The window's first `dropped` messages give way to a summary; results are cut to `clip` tokens."""

    dropped: int
    summary: str
    clip: int | None = None


@dataclass(frozen=True)
class Rewound:
    """What followed the user's last message is set aside, so that it can be answered again."""


@dataclass(frozen=True)
class TakenBack:
    """The user's last message, and all that followed it, is set aside."""


@dataclass(frozen=True)
class Continued:
    """The model is asked for the rest of a partial answer. Its next reply is joined to that."""


@dataclass(frozen=True)
class Rejected:
    """The provider would not take the conversation. A new message goes without what was new in it."""

    reason: str


@dataclass(frozen=True)
class Narrowed:
    """The next request goes without the messages from `start` to the user's last; if answered, for good."""

    start: int  # a place in the transcript


@dataclass(frozen=True)
class Withheld:
    """An answer was sent back, for this reason, before anyone saw it. Only the model is shown it again."""

    reply: Reply
    reason: str


@dataclass(frozen=True)
class Forked:
    """A copy's first entry. Unless `length` more follow, the copying was cut short."""

    source: str
    length: int


@dataclass(frozen=True)
class HandoffLost:
    """A handoff is no longer offered, so the agent that made it has the conversation again.

    The open calls were another agent's, and are closed unrun.
    """

    kept: int  # how many handoffs came before it


@dataclass(frozen=True)
class Received:
    """A prompt came, and is being checked. A cancel from here on is for its run."""


Entry = (
    Said
    | Reply
    | Began
    | Stopped
    | Configured
    | InstructionsImported
    | Briefing
    | Spent
    | Amended
    | Asked
    | Decided
    | Started
    | Stepped
    | Launched
    | Called
    | Suspended
    | Finished
    | Nested
    | Summarised
    | Rewound
    | TakenBack
    | Continued
    | Rejected
    | Narrowed
    | Withheld
    | Forked
    | Received
    | HandoffLost
)
