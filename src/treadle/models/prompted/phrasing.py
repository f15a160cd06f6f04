"""What the wording of a message tells: whether it orders, asks or only remarks."""

from __future__ import annotations

import re
from itertools import pairwise
from typing import Literal

from treadle.models.prompted.verbs import ACTING, COMPUTING, FINDING, senses
from treadle.models.prompted.words import content, names_a_thing, split, stem, stems

Mood = Literal["order", "question", "remark"]

_PLEASANTRIES = stems(
    "afternoon appreciate awesome big brilliant bye cheers cool day doing evening everything excellent fine "
    "going good goodbye great hello help helpful hey hi later lot lovely morning nice night no nothing else "
    "perfect see thank thanks thx today very weekend welcome wonderful"
)
_LEAD_INS = stems(
    "actually also and but can could hmm just kindly now oh ok okay please well will would yes you"
)
_ASSENT = stems("ok okay sure yeah yep yes")
_HANDLING = stems("give have keep leave let show take use")
_ASKING = re.compile(
    r"(?:what|which|who|whose|when|where|why|how|did|does|is|are|am|was|were|has|should|any|"
    r"(?:do|have) (?:i|we|you|they)|(?:can|could|will|would) (?:i|we|you|they|it|the|my))\b"
)
_REQUESTING = re.compile(
    r"\b(?:please|pls|let s|(?:can|could|would|will) (?:you|we|i get|i have)|same|instead|(?:what|how) about|"
    r"(?:i|we) (?:d like|would like|want|need|meant|ll take|ll have)|needs? to be)\b"
)
_HEDGING = re.compile(r"\b(?:might|maybe|perhaps|someday|thinking|considering|at some point)\b")
# A subject, or a word or two and then a verb in the third person or the past.
_STATING = re.compile(
    r"(?:i|my|we|our|he|his|she|her|they|their|it|the|that|this|these|those|there|a|an|some\w*|every\w+|"
    r"maybe i|perhaps i|nobody|not|no|sorry|if|because|yesterday|last|\w+n t)\b"
    r"|\w+ (?:is|was|has|had|keeps|said|says|told|sent)\b"
    r"|(?:(?!(?:an?|the|my|all) )\w+ ){0,2}\w{2,}[^e ]ed\b"
)
_ERRAND = re.compile(
    r"(?i)(?:please |(?:can|could) you )*(?:(?:book|buy|call|cancel|delete|email|install|lock|pay|refund"
    r"|renew|reserve|restart|schedule|sell|send|text|transfer|unlock|upload)\b|(?:turn|switch) (?:on|off)\b"
    r"|(?:order|order (?:me|us)|get (?:me|us)) (?:an?|some)\b)"
)
_VAGUE_NUMBER = (
    r"(?i)\b(?:(?:thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|[mb]illion|dozen|half|quarter|twice|"
    r"double|couple|pair|first|second|third|fourth|fifth|noon|midnight|week|month|year|decade|hour)s?\b"
)
_FORBIDDING = r"(?i)(?:^|(?<=[.,;!?])|\b(?:but|and|please)\b)\s*(?:do not|don['\u2019]?t|never|no need to)\b"
_SENTENCE_END = r"(?<=[.!?])\s+|\n"


def wanted(message: str) -> str:
    """The message without its clauses that forbid something."""
    return re.sub(rf"{_FORBIDDING}(?! forget)(?:[^.,;!?]|\.(?=\w))*", "", message)


def is_small_talk(message: str) -> bool:
    """Whether it is only a greeting or thanks. "Do it" and "What do I have?" are short, but mean more."""
    means_more = re.search(r"(?i)\d|\b(?:what|when|where|which|who)\b|\bdo (?:it|that|so)\b", message)
    return not means_more and content(message) <= _PLEASANTRIES


def mood(message: str) -> Mood:
    """That of its most pressing clause. Words that are not recognised are an order, if nothing is asked."""
    found: list[Mood | None] = []
    for sentence in re.split(rf"{_SENTENCE_END}|[;:] | - ", message):
        for index, clause in enumerate(re.split(r", | so ", sentence)):
            exclaims = len(clause.split()) == 1 < len(message.split()) and content(clause) - ACTING - _ASSENT
            if _REQUESTING.search(clause.lower()) or not (
                is_small_talk(clause) or (exclaims and not names_a_thing(clause))
            ):
                # After "What if", a clause with no verb that tools have is still part of the question.
                carried = index and found and found[-1] == "question" and not commands(clause)
                found.append("question" if carried else _clause_mood(clause))
    if "question" in found and "order" not in found:
        return "question"
    return "order" if {"order", None}.intersection(found) else "remark"


def _clause_mood(clause: str) -> Mood | None:
    text = re.sub(
        r"^(?:(?:actually|also|and|but|hmm|just|now|o+h|ok|okay|well) )+", "", " ".join(split(clause))
    )
    opening = stem(text.partition(" ")[0])
    inquires = re.match(r"(?:what|which|who|when|where|why|how|do i|should)\b(?! about)", text)
    if _REQUESTING.search(text) and not (inquires or _HEDGING.search(text)):
        return (
            "question" if re.search(r"\bto (?:know|find out)\b", text) and not commands(clause) else "order"
        )
    if _ASKING.match(text):
        added = commands(clause.partition(" and ")[2])
        return "order" if any(verb in ACTING for verb, _ in added) else "question"
    if _STATING.match(text) and opening not in ACTING | FINDING | _HANDLING:
        return "question" if re.search(r"\?|\b(?:what|which|when|where|how|who)\b", clause) else "remark"
    return "order" if opening in ACTING | _ASSENT or senses(content(opening)) else None


def commands(message: str) -> list[tuple[str, set[str]]]:
    """The clauses that open with a verb of the kind that tools have: that verb, and their content."""
    found = []
    for clause in re.split(rf"{_SENTENCE_END}|[,;]|\b(?:and|then|so|(?:want|like|need|you) to)\b", message):
        opening = next((stem(word) for word in split(clause) if stem(word) not in _LEAD_INS), "")
        if opening in ACTING | FINDING | COMPUTING:
            found.append((opening, content(clause)))
    return found


def all_stems(message: str) -> set[str]:
    """With "check out" also as one word, and without the "tell" of "tell me", which sends nothing."""
    said = split(re.sub(r"(?i)\btell (?:me|us)\b", "", message))
    return {stem(word) for word in (*said, *map("".join, pairwise(said)))}


def asks_for_action(message: str) -> bool:
    return any(opening in ACTING for opening, _ in commands(message))


def is_errand(message: str) -> bool:
    """Whether it asks for something that words alone cannot do."""
    return any(_ERRAND.match(part.strip()) for part in re.split(_SENTENCE_END, message))


def is_personal(message: str) -> bool:
    """Whether it is about the user's own things, which a model cannot know of."""
    return bool(re.search(r"(?i)\b(?:my|our|(?:do|did|am|have) (?:i|we))\b", message))


def has_question(message: str) -> bool:
    return any(mood(sentence) == "question" for sentence in re.split(_SENTENCE_END, message))


def is_about_the_assistant(message: str) -> bool:
    return bool(
        re.search(r"(?i)\b(?:are you|you are|you're|your name|yourself|you (?:like|think|feel))\b", message)
    )


def substitute(message: str) -> str:
    """The X of "Same for X" or "And X?", which asks for the last thing again."""
    opening = (
        r"(?:(?:now |and |please )*(?:do )?(?:the )?same|and|what about|how about)(?: for| in| with| to)?"
    )
    found = re.fullmatch(
        rf"(?i){opening} (?:the )?((?:[\w'.@/-]+ ){{0,2}}?[\w'.@/-]*\w)(?: too| as well)?[.?!]?",
        message.strip(),
    )
    return found[1] if found and not commands(found[1]) and not _ASKING.match(found[1].lower()) else ""


def may_want_more(message: str) -> bool:
    """Whether anything in it suggests a second call."""
    return bool(
        re.search(r"(?i)[,;&\n]|[.!?] |\b(?:and|or|then|than|also|plus|both|each|all|vs|versus)\b", message)
    )


def hints_at_number(message: str) -> bool:
    return bool(re.search(_VAGUE_NUMBER, message))


def ranks(message: str) -> bool:
    """Whether it picks from a list by rank, as in "the first" or "the cheapest"."""
    return bool(re.search(r"(?i)\b(?:first|second|third|last|next|most|least|best|any|\w{3,}est)\b", message))


def clause_count(message: str) -> int:
    """How many of its parts want something."""
    return sum(mood(part) != "remark" for part in re.split(rf"{_SENTENCE_END}|\b(?:and|then)\b", message))
