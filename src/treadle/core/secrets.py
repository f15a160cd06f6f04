"""What counts as a secret, and the one way to take it out of text and out of a subprocess's environment.

A secret is a value that Treadle was given as one, the value of a variable that is named like one, or text in
the shape of a well-known key. A false alarm in data hides what a model needs, so each kind of text is
searched as hard as it can bear:

    mask(text)                  any data: known values, key shapes, passwords in URLs
    mask(text, labelled=True)   files and a shell's output: also what is assigned to a name such as API_KEY
    mask(text, bare=True)       a file of credentials: also whatever looks random, with no name before it
    redact(text)                errors and recordings: also whatever merely follows such a name
"""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator
from itertools import accumulate
from typing import Any

MASK = "[secret withheld]"
LONGEST = 16_384  # Whoever masks a text in parts must see this much on either side of each.
Span = tuple[int, int]

_REDACTED = "[redacted]"
_SHORTEST = 8
_SHORTEST_WORD = 12  # Hiding "postgres" or "10000000" wherever it occurs would garble ordinary text.
_NEEDED_BY_ANY_PROGRAM = ("PATH", "HOME", "PWD")
_SECRET_NAME = r"""(?ix)
    (?!.*[_-](?:FILE|PATH|DIR|URL|NAME)$)
    (?: .*(?:API[_-]?KEY|SECRET|PASSW(?:OR)?D|PASSPHRASE)
      | (?:.*[_-])?(?:TOKEN|ACCESS[_-]KEY)(?:[_-]|$)
      | (?:.*[_-])?(?:KEY|CREDENTIALS?|PASS|PWD|PAT|AUTH|AUTHORIZATION|COOKIE|SIG|SIGNATURE)$
      | .*(?-i:[a-z]Token)$ | PUSHOVER_USER$ | NTFY_TOPIC$ )"""

# Each branch starts with a literal, which is what lets the engine pass quickly over other text.
_KEY_SHAPES = r"""(?ax)
      sk-(?=[a-z_-]{0,200}[A-Z\d])(?=[\w-]{0,200}(?:[A-Z]|[^\W_]{12}))[\w-]{20,}
    | sk_(?:live|test)_\w{16,} | rk_live_\w{16,}
    | gsk_[^\W_]{20,} | xai-[^\W_]{20,} | pplx-[^\W_]{20,} | nvapi-[\w-]{30,} | r8_[^\W_]{30,}
    | hf_[^\W_]{30,} | tvly-[\w-]{30,} | KGAT_[^\W_]{20,} | AIza[\w-]{30,} | ya29\.[\w.-]{30,}
    | gh[pousr]_[^\W_]{20,} | github_pat_\w{30,} | glpat-[\w-]{20,} | npm_[^\W_]{30,} | pypi-AgE[\w-]{30,}
    | xox[abprs]-[\w-]{20,} | xapp-\d-[\w-]{20,} | A[KS]IA[A-Z\d]{16}\b | SG\.[\w-]{20,}\.[\w-]{20,}"""
_AS_RUNS = bytes(ord("x" if chr(code).isalnum() or chr(code) in "_-." else " ") for code in range(256))
_WITHIN_A_WORD = r"(?a)(?<=[^\W_])(?<!\\[nrt])(?<![\d\[]m)"  # An escape or a colour code ends a word too.
_URL_PASSWORD = r"""://[^\s/:@"']{0,200}:(?![${<])([^\s/"'<>,\\]{1,500})@"""
_PRIVATE_KEY = r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn]){1,99}+((?:(?!-----)[\w+/=\s\\:,.-]){20,16000})"
_LABEL = r"(?: (?i:(?:api|access|private|secret)[_-]?key|secret|passw(?:or)?d|pwd|token|_pass) | _KEY )"
_RANDOM = r"(?=[^\W_]{0,200}\d[A-Za-z])[^\W_]{20,4000}+"
_LABELLED = (
    # Code assigns to such names too, so a value must be quoted or set as in a shell,
    rf"""(?x) {_LABEL} \\?["']? \]? [ \t]{{0,40}} (?:[:=]|=>) [ \t]{{0,40}}"""
    r"""(?: \\?["'] (?![$/~%<{]) (?=[^\s"']{0,19}\d|[^\s"']{20}) ([^\s"'\\]{8,4000}+) (?=\\?["'])
          | (?<=[A-Z]=) (?=[^\s"']{0,19}\d|[\w-]{20})
            (?![$/~%]) ([^\s"'`,;&<>(){}\[\]\\]{8,4000}+) (?![(\[]) )""",
    # or else be unlike any word. Then the syntax does not matter: any punctuation may come between, and
    # one more word, such as a type, if an "=" follows it.
    rf"(?x) {_LABEL}"
    r""" (?![.(\[/-]) (?: [^\w\n]{1,9} [A-Za-z]{1,20} [ ]? = )?
        (?: [^\w\n$/~%{(.] | (?<=[:|>])\r?\n ){0,60}+ (?<!\w)
        (?=[\w-]{0,200}\d[A-Za-z]) ([^\s"'`,;&<>(){}\[\]\\]{8,4000}+) (?![(\[])""",
    rf"""(?i:key)\\?["']? ?[:=] ?\\?["']?({_RANDOM})""",  # Most things that are called a key are no secret.
    # HTTP's credentials: in a header, and as a client is given them.
    r"(?:Bearer|Basic) (?=[\w.~+/-]{0,200}\d)([\w.~+/=-]{16,})",
    r"""-u(?:ser)?[ =]["']?[\w.@-]{1,200}:(?![$\d]\d*\b|\$)([^\s"']{8,4000})""",
)
_BARE = r"(?<![\w+/-])(?=[\w+/-]{0,200}\d[A-Za-z])[\w+/-]{16,}+=*"
_INVISIBLE = r"\0+|\x1b\[[\d;]{0,40}[A-Za-z]"  # the padding of UTF-16, and a terminal's colours
_QUOTING = r"""["'\\]+"""
_SUSPECTED = (
    r"://[^\s/:@]{0,200}:([^\s/]{1,500})@",
    r"(?i)(?:\bauthorization['\"]?\s?[:=]\s?['\"]?(?:basic |token )|\bbearer )([\w.~+/=-]{8,})",
    r"(?i)(?:api[_-]?key|access[_-]?key|token|secret|passw(?:or)?d|[?&]key|[?&]sig(?:nature)?)"
    r"(?:=['\"]?|['\"]\s?:\s?['\"])([^\s&'\",;)]+)",
    # As in a header or a sentence. It must hold a digit, so that "password: required" stays.
    r"(?i)(?:api[ _-]?key|[_-]token|secret|passw(?:or)?d) ?[:=] (?=\S{0,200}\d)([^\s&'\",;)]{6,})",
    r"\b((?:sk-|gsk_|xai-|hf_|gh[pousr]_|github_pat_|xox[abp]-|AIza|AKIA)[\w-]{16,})",
)

_given: set[str] = set()
_cached: tuple[object, int, dict[str, str]] = (None, 0, {})


def remember(secret: str) -> None:
    """Treat this value as a secret from now on, whatever it looks like."""
    if secret:
        _given.add(secret)


def remember_setting(name: str, value: str) -> None:
    """Remember what is secret in a variable, a header or an option: all of it, or a URL's credentials."""
    _given.update(_secrets_of(name, value))


def remember_url(url: str) -> None:
    """Remember the password in an address, and any key in its query."""
    _given.update(_secrets_in_url(url))


def names_a_secret(name: str) -> bool:
    """Whether a variable, header or option of this name holds one."""
    return re.match(_SECRET_NAME, name) is not None


def mask(text: str, *, labelled: bool = False, bare: bool = False) -> str:
    """The text with `MASK` in place of each secret. Mask before cutting: half a key is not recognised."""
    return _replace(text, find(text, labelled=labelled, bare=bare), MASK)


def mask_known(text: str) -> str:
    """For what a model wrote. What only looks like a key there is its own example, and must stay."""
    return _replace(text, _merged(_known_in(text)), MASK)


def each_string(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON's values, with each string changed."""
    match value:
        case str():
            return change(value)
        case dict():
            return {each_string(name, change): each_string(item, change) for name, item in value.items()}
        case list() | tuple():
            return [each_string(item, change) for item in value]
    return value


def redact(text: str, marker: str = _REDACTED) -> str:
    """The text without anything that may be a credential. It errs on the side of hiding."""
    return _replace(text, suspected(text), marker)


def suspected(text: str) -> list[Span]:
    """Where `redact` would hide something."""
    spans = find(text, labelled=True)
    for pattern in _SUSPECTED:
        spans += [found.span(1) for found in re.finditer(pattern, text)]
    return _merged([*spans, *_places_of(MASK, text), *_places_of(_REDACTED, text)])


def find(text: str, *, labelled: bool = False, bare: bool = False) -> list[Span]:
    """Where the secrets are, in order. None spans a line end, so that masking keeps the lines' numbers."""
    if len(text) < _SHORTEST:
        return []
    patterns = (_URL_PASSWORD, _PRIVATE_KEY, *(_LABELLED if labelled or bare else ()), *[_BARE] * bare)
    spans = _search(text, patterns)
    if "\0" in text or "\x1b" in text:
        spans += _search_visible(text, patterns)
    if not spans:
        return spans
    line = re.compile(r"\S(?:[^\r\n]*\S)?")
    return [part.span() for start, end in _merged(spans) for part in line.finditer(text, start, end)]


def _search(text: str, patterns: tuple[str, ...]) -> list[Span]:
    spans = [*_known_in(text), *_key_shapes(text)]
    for pattern in patterns:
        spans += [found.span(found.lastindex or 0) for found in re.finditer(pattern, text)]
    return spans


def _search_visible(text: str, patterns: tuple[str, ...]) -> list[Span]:
    """A reader passes over what leaves no mark, so that must not hide a secret by splitting it."""
    pieces = re.split(f"({_INVISIBLE})", text)
    ends = list(accumulate(map(len, pieces[::2])))
    skipped = [0, *accumulate(map(len, pieces[1::2]))]
    return [
        (start + skipped[bisect_right(ends, start)], end + skipped[bisect_right(ends, end - 1)])
        for start, end in _search("".join(pieces[::2]), patterns)
    ]


def _known_in(text: str) -> list[Span]:
    if len(text) < _SHORTEST:
        return []
    return [
        found.span()
        for pattern, piece in _known().items()
        if piece in text
        for found in re.finditer(pattern, text)
    ]


def safe_environment(keep: Collection[str] = ()) -> dict[str, str]:
    """Our environment for a subprocess: without variables that hold a secret, but for those in `keep`."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in keep or name in _NEEDED_BY_ANY_PROGRAM or not _holds_secret(name, value)
    }


def _holds_secret(name: str, value: str) -> bool:
    return bool(
        re.match(_SECRET_NAME, name) or value in _given or find(value) or any(_secrets_of(name, value))
    )


def _known() -> dict[str, str]:
    """A pattern for each spelling of each distinctive secret, with a piece that any match must hold."""
    global _cached
    variables = getattr(os.environ, "_data", os.environ)  # Decoding them all each time would be slow.
    if _cached[:2] != (variables, len(_given)):
        given, seen = _given.copy(), dict(variables)
        settings = [item for item in os.environ.copy().items() if item[0] not in _NEEDED_BY_ANY_PROGRAM]
        found = [secret for name, value in settings for secret in _secrets_of(name, value)]
        forms = {form for secret in filter(_is_distinctive, [*given, *found]) for form in _spellings(secret)}
        _cached = seen, len(given), dict(map(_however_quoted, forms))
    return _cached[2]


def _however_quoted(secret: str) -> tuple[str, str]:
    """JSON, CSV, SQL and shells escape a quote or a backslash with more of the same, to any depth."""
    pieces = list(filter(None, re.split(_QUOTING, secret))) or [secret]
    return f"{_QUOTING}+".join(map(re.escape, pieces)), max(pieces, key=len)


def _secrets_of(name: str, value: str) -> Iterator[str]:
    yield from _secrets_in_url(value)
    if re.match(r"[\w .-]+=", value):  # A connection string is a list of settings.
        for inner, *forms in re.findall(r"""(?<![\w-])([\w-]+)=(?:'([^']*)'|\{([^}]*)\}|([^;\s]*))""", value):
            if re.match(_SECRET_NAME, inner):
                yield "".join(forms)
    value = value.strip(" \t\r\n\"'")
    if not value or not re.match(_SECRET_NAME, name):
        return
    if os.path.isabs(value) and os.path.exists(value):  # It only says where the key is.
        return
    yield re.sub(r"(?i)^(?:bearer|basic|token) +", "", value)
    if name.lower() == "cookie":
        yield from re.findall(r"=([^;\s]+)", value)


def _secrets_in_url(url: str) -> Iterator[str]:
    if not re.match(r"[\w+.:-]+://", url):
        return
    written = re.findall(r"^[^/]*//[^/:@]*:([^/]+)@", url)
    parameters = re.findall(r"[?&]([^=&]+)=([^&#]+)", url)
    written += [value for name, value in parameters if re.match(_SECRET_NAME, name)]
    # A webhook's address is its own key. Unlike a hash or an id, that has both cases.
    runs = re.findall(_RANDOM, url.partition("?")[0])
    written += [run for run in runs if not (run.islower() or run.isupper())]
    if written:
        from urllib.parse import unquote

        yield from [*written, *map(unquote, written)]


def _is_distinctive(secret: str) -> bool:
    is_word = secret.isalpha() or secret.isdigit()
    return len(secret) >= (_SHORTEST_WORD if is_word else _SHORTEST)


def _spellings(secret: str) -> set[str]:
    """As it is, and as it is written inside JSON, a Python string or a URL."""
    if re.fullmatch(r"(?a)[\w.-]+", secret):
        return {secret}
    import json
    from urllib.parse import quote

    quoted = json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret)
    return {secret, quote(secret, safe="", errors="replace"), *(form[1:-1] for form in quoted)}


def _places_of(secret: str, text: str) -> Iterator[Span]:
    start = text.find(secret)
    while start >= 0:
        yield start, start + len(secret)
        start = text.find(secret, start + len(secret))


def _key_shapes(text: str) -> Iterator[Span]:
    # Every shape is a long run of such characters, and looking for that is far quicker.
    if b"x" * 20 not in text.encode(errors="replace").translate(_AS_RUNS):
        return
    for found in re.finditer(_KEY_SHAPES, text):
        if not re.compile(_WITHIN_A_WORD).match(text, found.start()):  # "task-1…" is no "sk-1…".
            yield found.span()


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _replace(text: str, spans: list[Span], marker: str) -> str:
    pieces: list[str] = []
    position = 0
    for start, end in spans:
        pieces += text[position:start], marker
        position = end
    return "".join([*pieces, text[position:]])
