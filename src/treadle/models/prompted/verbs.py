"""What a tool does, as far as its name and description tell."""

from __future__ import annotations

from treadle.core.request import ToolSpec
from treadle.models.prompted.words import content, split, stem, stems

SEARCHING = stems("find grep list locate look lookup search")
FINDING = SEARCHING | stems("browse check describe fetch get inspect query read retrieve view")
COMPUTING = stems(
    "calc calculate calculator compute convert count divide estimate evaluate multiply solve subtract"
)
# Each line is one kind of action.
_SYNONYMS = (
    stems("email forward inform message notify reply send sms tell text"),
    stems("bin cancel clear delete discard drop erase remove trash"),
    stems("add append create insert note put record remind save schedule"),
    stems("call dial phone ring"),
    stems("change make put set switch turn update"),
)
ACTING = stems(
    "accept activate add adjust append apply approve archive arm assign block book buy cancel change charge "
    "clear close complete confirm copy create decline delete deploy deposit dial dim disable edit email "
    "enable erase extend forward freeze insert install invite kill lock log make mark merge modify move mute "
    "open order pause pay place play post publish put rate reboot redeem refund register reject remove "
    "rename renew replace reply request reschedule reserve reset restart resume revoke save schedule sell "
    "send set share start stop submit subscribe switch toggle transfer turn unlock unsubscribe update upload "
    "withdraw write"
)
# These only look when a description opens with them, as in "Say which song is playing".
_TELLING = {"say", "says", "show", "shows", "returns", "what", "when", "whether", "which", "current"}
_TELLING_WITH = {"return the", "return a", "return all", "tell the", "give the", "report the"}


def about(tool: ToolSpec) -> set[str]:
    if about not in tool.wire:
        tool.wire[about] = content(f"{tool.name} {tool.description}")
    found: set[str] = tool.wire[about]
    return found


def verb(tool: ToolSpec) -> str:
    """Words such as "order" and "list" are nouns too, so the description settles a doubt."""
    name, description = [stem(word) for word in split(tool.name)], split(tool.description)
    described = [stem(word) for word in description[:1]]
    if _TELLING.intersection(description[:1]) or " ".join(description[:2]) in _TELLING_WITH:
        # "Returns the new balance" may describe an action, and "Return the book" be one.
        is_action = name[:1] == described or (
            (len(name) == 1 or description[0] == "returns") and name[0] in ACTING
        )
        described = described if is_action else ["get"]
    looks = FINDING | COMPUTING
    opening = (
        [] if ACTING.intersection(described) else [word for word in name[:1] + described if word in looks]
    )
    acting = [word for word in name + described if word in ACTING]
    looking = [word for word in name if word in looks]
    return (opening or acting or looking or described or name or [""])[0]


def is_harmless(tool: ToolSpec) -> bool:
    """Whether it may be called to find something out, though nobody asked for it."""
    if tool.read_only:
        return True
    name = split(tool.name)
    # As in add(a, b), which shares its verb with add_item.
    sums = name in (["add"], ["add", "numbers"]) and len(tool.parameters.get("properties", ())) > 1
    mixed = {"and", "or"} & set(name) or (verb(tool) == "check" and {"in", "out"} & set(name))
    return sums or (verb(tool) in FINDING | COMPUTING and not mixed)


def acts(tool: ToolSpec) -> bool:
    """Whether it clearly changes something. Some tools are neither this nor harmless."""
    return not is_harmless(tool) and verb(tool) in ACTING


def computes(tool: ToolSpec) -> bool:
    return is_harmless(tool) and verb(tool) in COMPUTING | {stem("add")}


def senses(words: set[str]) -> set[frozenset[str]]:
    """The kinds of action that these stems speak of."""
    return {family for family in _SYNONYMS if family & words}


def own_verbs(tool: ToolSpec) -> set[str]:
    """The words with which someone would ask for this action."""
    own = {verb(tool), *map(stem, split(tool.name)[:1] + split(tool.description)[:1])}
    return own.union(*senses(own))
