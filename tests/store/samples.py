"""Awkward entries of every kind. Add new ones at the end: format-1.db holds the first 16."""

from treadle import Call, Image, Passage, Reply, Said, StopReason, Usage
from treadle.core import entries as e

ODD = "NUL \0, half a pair \udc80, 雪, 🙂, 'quotes', ? and %s"
PICTURE = Image(b"\x89PNG\0\xff")
USAGE = Usage(9, 4, 3, 2, priced_as="openai:gpt-4o", billed=0.5)
LIKE_OURS = {"type": "image", "list": [1, {"type": "said"}], "big": 2**80, ODD: None}
EVERY_KIND = [
    e.Began(),
    e.Configured("local", ODD, ("add", "pay"), "digest"),
    e.InstructionsImported(ODD),
    Said((ODD, PICTURE, ""), by="agent", id="message 1"),
    Reply(
        (Passage(ODD, True, {"signature": ODD}), Passage(""), Call("1", "pay", LIKE_OURS, "cut", LIKE_OURS)),
        USAGE,
        "length",
        "anthropic",
        refusal=ODD,
    ),
    e.Spent(USAGE),
    e.Amended("1", LIKE_OURS),
    e.Asked("1"),
    e.Decided("1", False, ODD),
    e.Started("1"),
    e.Suspended("1"),
    e.Nested("1", 0, e.Nested("2", 3, e.Stopped(StopReason.APPROVAL, ODD))),
    e.Finished("1", ODD, "error", "whole", (PICTURE,), ("/a", "/b"), 1.5, True),
    e.Summarised(2, ODD, 0),
    e.Rewound(),
    e.Stopped(StopReason.DONE),
    e.Asked("1", True, ODD),
    e.Started("1", "pay", 0),
    Reply((Passage(ODD), Call("1", "pay", {}, doubt=ODD)), finish="interrupted"),
    e.Continued(),
    e.Rejected(ODD),
    e.Stepped(Call("1.1", "pay", LIKE_OURS), True),
    e.Narrowed(2),
    e.TakenBack(),
    e.Withheld(Reply((Passage(ODD),), USAGE), ODD),
    e.Forked(ODD, 3),
    e.Decided("1", True, by=ODD, arguments=LIKE_OURS),
    e.Finished("1", ODD, handoff="billing"),
    Said((ODD, "attached"), id="message 2", typed_at=0, sent=True),
    e.HandoffLost(1),
    e.Received(),
    e.Asked("1", bad_edit=ODD),
    e.Launched("2027-01-02T03:04:05+01:00", "5eed"),
    e.Called((Call("1.1", "pay", LIKE_OURS, script="1"),)),
    e.Decided("1.1", True, rest=True),
    e.Finished("1.1", "[1]", is_json=True),
    e.Briefing(ODD, "Short.", ("AGENTS.md",), short_cut=True, directory="/work"),
]
