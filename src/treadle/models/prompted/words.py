"""What can be told from words alone, at no cost in model time. The word lists are English."""

from __future__ import annotations

import re

from treadle.core.request import ToolSpec


def stem(word: str) -> str:
    """Rough, but the same for order, orders and ordered, and for cancel and cancelled."""
    root = re.sub(r"(?<=\w{3})(?:ies|ied|ings?|ed|es|(?<![su])s|e|y)$", "", word)
    return re.sub(r"(?<=\w\w)(\w)\1$", r"\1", root)


def split(text: str) -> list[str]:
    """The words of a sentence, a snake_case name or a camelCase one."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def _stems(words: str) -> frozenset[str]:
    return frozenset(map(stem, words.split()))


_FILLER = _stems(
    "a about all also am an and any are as at be been but by can could d did do does for from give given "
    "had has have he her here him his how i if in into is it its just like ll m many me much my need now of "
    "on one or our please re s she show so some t tell than that the their them then there these they this "
    "to up us ve want was we were what when where whether which who why will with would you your"
)
_PLEASANTRIES = _stems(
    "afternoon appreciate awesome brilliant bye cheers cool day doing evening everything excellent fine "
    "going good goodbye great hello help helpful hey hi later lot morning nice night no nothing else "
    "perfect see thank thanks thx very welcome wonderful"
)
_POLITE = _stems("also can could just kindly now ok okay please will would yes you")
FINDING = _stems(
    "browse check describe fetch find get inspect list locate look lookup query read retrieve search view"
)
SEARCHING = _stems("find list locate look lookup search")
COMPUTING = _stems(
    "calc calculate calculator compute convert count divide estimate evaluate multiply solve subtract"
)
ACTING = _stems(
    "add append approve archive assign book buy cancel charge clear close create delete deploy disable edit "
    "email enable forward freeze install invite kill lock make mark move open order pay place play post "
    "publish refund remove rename renew reserve reset restart save schedule sell send set start stop submit "
    "switch transfer turn unlock update upload write"
)
_SYNONYMS = (
    _stems("email forward inform message notify reply send tell text"),
    _stems("cancel clear delete drop erase remove"),
    _stems("add append create note remind save schedule"),
)
_ERRAND = (
    r"(?i)(?:please |(?:can|could) you )*(?:(?:book|buy|cancel|delete|email|install|pay|reserve|restart"
    r"|schedule|sell|send|transfer)\b|order (?:me|us|an?|some)\b|(?:turn|switch) (?:on|off)\b)"
)
_SPELLED = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
_NUMBER_WORDS = {word: float(value) for value, word in enumerate(_SPELLED.split())}
_VAGUE_NUMBER = (
    r"(?i)\b(?:(?:thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|[mb]illion|dozen|half|quarter|twice|"
    r"double|couple|pair|first|second|third|fourth|fifth|noon|midnight|week|month|year|decade|hour)s?\b"
)
_NUMBER = r"(?<![\w.])(?<![A-Za-z]-)(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:[eE][-+]?\d{1,2})?"
_FORBIDDING = r"(?i)(?:^|(?<=[.,;!?])|\b(?:but|and|please)\b)\s*(?:do not|don['\u2019]?t|never|no need to)\b"
_QUESTION = (
    r"(?i)\s*(?:what|which|who|when|where|why|how(?! to| do| can)|did|does|is|are|was|were|has|should)\b"
)
_SENTENCE_END = r"(?<=[.!?])\s+|\n"


def content(text: str) -> set[str]:
    """The stems that say what a text is about."""
    return {stem(word) for word in split(text)} - _FILLER


def numbers(text: str) -> set[float]:
    """Those in digits, without their signs, leaving out any that are part of a name such as A-17."""
    return {float(number.replace(",", "")) for number in re.findall(_NUMBER, text)}


def quantities(text: str) -> set[float]:
    """Every run of digits, wherever it stands, and the numbers that are spelled out."""
    spelled = {_NUMBER_WORDS[word] for word in split(text) if word in _NUMBER_WORDS}
    return numbers(text) | spelled | set(map(float, re.findall(r"\d+(?:\.\d+)?|\.\d+", text)))


def hints_at_number(text: str) -> bool:
    return bool(re.search(_VAGUE_NUMBER, text))


def names_a_thing(text: str) -> bool:
    """Whether it holds something like a file's name, an address or an id."""
    return bool(re.search(r"\w\w[._@/][a-z]\w|\b[A-Z]+-?\d\d", text))


def is_code(value: object) -> bool:
    """Such as USD for dollars, which a model knows and need not look up."""
    return isinstance(value, str) and bool(re.fullmatch(r"[A-Z]{2,5}", value))


def proper_names(request: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*", request)))


def ranks(request: str) -> bool:
    """Whether it picks from a list by rank, as in "the first" or "the cheapest", or leaves it open."""
    return bool(
        re.search(r"(?i)\b(?:first|second|third|last|next|most|least|best|any|an?|\w{3,}est)\b", request)
    )


def wanted(request: str) -> str:
    """The request without its clauses that forbid something."""
    return re.sub(rf"{_FORBIDDING}(?! forget)(?:[^.,;!?]|\.(?=\w))*", "", request)


def is_small_talk(request: str) -> bool:
    """Whether it is only a greeting or thanks. "Do it" and "What do I have?" are short, but mean more."""
    means_more = re.search(r"(?i)\d|\b(?:what|when|where|which|who)\b|\bdo (?:it|that|so)\b", request)
    return not means_more and content(request) <= _PLEASANTRIES


def commands(request: str) -> list[tuple[str, set[str]]]:
    """The clauses that open with a verb of the kind that tools have: that verb, and their content."""
    found = []
    for clause in re.split(rf"{_SENTENCE_END}|[,;]|\b(?:and|then|(?:want|like|need|you) to)\b", request):
        opening = next((stem(word) for word in split(clause) if stem(word) not in _POLITE), "")
        if opening in ACTING | FINDING | COMPUTING:
            found.append((opening, content(clause)))
    return found


def is_errand(request: str) -> bool:
    """Whether it asks for something that words alone cannot do."""
    return bool(re.match(_ERRAND, request.strip()))


def senses(text: str) -> set[frozenset[str]]:
    """The kinds of action that it speaks of: sending, removing or adding."""
    said = set(map(stem, split(re.sub(r"(?i)\btell (?:me|us)\b", "", text))))
    return {family for family in _SYNONYMS if family & said}


def asks_for_action(request: str) -> bool:
    return any(opening in ACTING for opening, _ in commands(request))


def only_asks(request: str) -> bool:
    """Whether it wants to know something, and not to have something done."""
    asks = re.match(_QUESTION, request) and not re.search(r"(?i)\b(?:please|(?:can|could) you)\b", request)
    return bool(asks) and not asks_for_action(request)


def clause_count(request: str) -> int:
    return sum(not is_small_talk(part) for part in re.split(rf"{_SENTENCE_END}|\b(?:and|then)\b", request))


def about(tool: ToolSpec) -> set[str]:
    if about not in tool.wire:
        tool.wire[about] = content(f"{tool.name} {tool.description}")
    words: set[str] = tool.wire[about]
    return words


def verb(tool: ToolSpec) -> str:
    """What it does. Words such as "order" and "list" are nouns too, so the description settles a doubt."""
    name = [stem(word) for word in split(tool.name)]
    described = [stem(word) for word in split(tool.description)[:1]]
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
    # As in add(a, b), which shares its verb with add_item.
    sums = (
        split(tool.name) in (["add"], ["add", "numbers"]) and len(tool.parameters.get("properties", ())) > 1
    )
    mixed = {"and", "or"} & set(split(tool.name)) or (
        verb(tool) == "check" and {"in", "out"} & set(split(tool.name))
    )
    return sums or (verb(tool) in FINDING | COMPUTING and not mixed)


def acts(tool: ToolSpec) -> bool:
    """Whether it clearly changes something. Some tools are neither this nor harmless."""
    return not is_harmless(tool) and verb(tool) in ACTING


def computes(tool: ToolSpec) -> bool:
    return is_harmless(tool) and verb(tool) in COMPUTING | {stem("add")}
