"""What counts as a secret, and the one way to take it out of text and out of a subprocess's environment.

A secret is a value that Treadle was given as one, the value of a variable that is named like one, or text in
the shape of a well-known key. A false alarm in data hides what a model needs, so each kind of text is
searched as hard as it can bear:

    mask(text)                  any data: known values, key shapes, passwords in URLs
    mask(text, labelled=True)   files and a shell's output: also what is assigned to a name such as API_KEY
    redact(text)                errors and recordings: also whatever merely follows such a name
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator

MASK = "[secret withheld]"
LONGEST = 16_384  # Whoever masks a text in parts must see this much on either side of each.
Span = tuple[int, int]

_REDACTED = "[redacted]"
_SHORTEST = 8
_SHORTEST_WORD = 12  # Hiding "postgres" or "10000000" wherever it occurs would garble ordinary text.
_NEEDED_BY_ANY_PROGRAM = ("PATH", "HOME")
_SECRET_NAME = r"""(?ix)
    (?!.*[_-](?:FILE|PATH|DIR|URL|NAME)$)
    (?: .*(?:API[_-]?KEY|SECRET|PASSW(?:OR)?D|PASSPHRASE)
      | (?:.*[_-])?(?:TOKEN|ACCESS[_-]KEY)(?:[_-]|$)
      | (?:.*[_-])?(?:KEY|CREDENTIALS?|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|SIG|SIGNATURE)$
      | .*(?-i:[a-z]Token)$ | PUSHOVER_USER$ | NTFY_TOPIC$ )"""

# Each branch starts with a literal, which is what lets the engine pass quickly over other text.
_KEY_SHAPES = r"""(?ax)
      sk-(?=[a-z_-]{0,200}[A-Z\d])[\w-]{20,} | sk_(?:live|test)_\w{16,} | rk_live_\w{16,}
    | gsk_[^\W_]{20,} | xai-[^\W_]{20,} | pplx-[^\W_]{20,} | nvapi-[\w-]{30,} | r8_[^\W_]{30,}
    | hf_[^\W_]{30,} | tvly-[\w-]{30,} | KGAT_[^\W_]{20,} | AIza[\w-]{30,} | ya29\.[\w.-]{30,}
    | gh[pousr]_[^\W_]{20,} | github_pat_\w{30,} | glpat-[\w-]{20,} | npm_[^\W_]{30,} | pypi-AgE[\w-]{30,}
    | xox[abprs]-[\w-]{20,} | xapp-\d-[\w-]{20,} | A[KS]IA[A-Z\d]{16}\b | SG\.[\w-]{20,}\.[\w-]{20,}"""
_AS_RUNS = bytes(ord("x" if chr(code).isalnum() or chr(code) in "_-." else " ") for code in range(256))
_WITHIN_A_WORD = r"(?a)(?<=[^\W_])(?<!\\[nrt])(?<![\d\[]m)"  # An escape or a colour code ends a word too.
_URL_PASSWORD = r"""://[^\s/:@"']{0,200}:(?![${<])([^\s/"'<>,\\]{1,500})@"""
_PRIVATE_KEY = r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn]){1,99}+((?:(?!-----)[\w+/=\s\\:,.-]){20,16000})"
_LABELLED = (
    # Code assigns to such names too, so a value must be quoted, set as in a shell, or unlike any word.
    r"""(?x)
        (?: (?i:api[_-]?key|(?:access|private|secret)[_-]?key|secret|passw(?:or)?d|token) | _KEY | _PASS )
        \\?["']? [ \t]{0,40} [:=] [ \t]{0,40}
        (?: \\?["'] (?![$/~%<{]) (?=[^\s"']{0,19}\d|[^\s"']{20}) ([^\s"'\\]{8,4000}+) (?=\\?["'])
          | (?: (?<=[A-Z]=) (?=[^\s"']{0,19}\d|[\w-]{20}) | (?=[\w-]{0,200}\d[A-Za-z]) )
            (?![$/~%]) ([^\s"'`,;&<>(){}\[\]\\]{8,4000}+) (?![(\[]) )""",
    r"(?:Bearer|Basic) (?=[\w.~+/-]{0,200}\d)([\w.~+/=-]{16,})",
)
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
_cached: tuple[object, int, frozenset[str]] = (None, 0, frozenset())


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


def mask(text: str, *, labelled: bool = False) -> str:
    """The text with `MASK` in place of each secret. Mask before cutting: half a key is not recognised."""
    return _replace(text, find(text, labelled=labelled), MASK)


def redact(text: str) -> str:
    """The text without anything that may be a credential. It errs on the side of hiding."""
    spans = find(text, labelled=True)
    for pattern in _SUSPECTED:
        spans += [found.span(1) for found in re.finditer(pattern, text)]
    spans += _places_of(MASK, text)
    spans += _places_of(_REDACTED, text)
    return _replace(text, _merged(spans), _REDACTED)


def find(text: str, *, labelled: bool = False) -> list[Span]:
    """Where the secrets are, in order. None spans a line end, so that masking keeps the lines' numbers."""
    if len(text) < _SHORTEST:
        return []
    spans = [span for secret in _known() if secret in text for span in _places_of(secret, text)]
    spans += _key_shapes(text)
    for pattern in (_URL_PASSWORD, _PRIVATE_KEY, *(_LABELLED if labelled else ())):
        spans += [found.span(found.lastindex or 0) for found in re.finditer(pattern, text)]
    if not spans:
        return spans
    line = re.compile(r"\S(?:[^\r\n]*\S)?")
    return [part.span() for start, end in _merged(spans) for part in line.finditer(text, start, end)]


def safe_environment(keep: Collection[str] = ()) -> dict[str, str]:
    """Our environment for a subprocess: without variables that hold a secret, but for those in `keep`."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in keep or name in _NEEDED_BY_ANY_PROGRAM or not _holds_secret(name, value)
    }


def _holds_secret(name: str, value: str) -> bool:
    return bool(re.match(_SECRET_NAME, name) or value in _given or find(value))


def _known() -> frozenset[str]:
    """Every spelling of every known secret that is distinctive enough to look for."""
    global _cached
    variables = dict(os.environ)
    if _cached[:2] != (variables, len(_given)):
        given = _given.copy()
        found = [secret for name, value in variables.items() for secret in _secrets_of(name, value)]
        secrets = filter(_is_distinctive, [*given, *found])
        _cached = variables, len(given), frozenset(form for secret in secrets for form in _spellings(secret))
    return _cached[2]


def _secrets_of(name: str, value: str) -> Iterator[str]:
    yield from _secrets_in_url(value)
    value = value.strip(" \t\r\n\"'")
    if not value or not re.match(_SECRET_NAME, name):
        return
    if os.path.isabs(value) and os.path.exists(value):  # It only says where the key is.
        return
    yield re.sub(r"(?i)^(?:bearer|basic|token) +", "", value)
    if name.lower() == "cookie":
        yield from re.findall(r"=([^;\s]+)", value)


def _secrets_in_url(url: str) -> Iterator[str]:
    if not re.match(r"[\w+.:-]+://\S*[@?]", url):
        return
    from urllib.parse import unquote

    written = re.findall(r"^[^/]*//[^/:@]*:([^/]+)@", url)
    parameters = re.findall(r"[?&]([^=&]+)=([^&#]+)", url)
    written += [value for name, value in parameters if re.match(_SECRET_NAME, name)]
    yield from written
    yield from map(unquote, written)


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
