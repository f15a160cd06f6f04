"""Takes credentials out of error messages before a model, a log or a person sees them."""

import os
import re

_HIDDEN = "[redacted]"
_SHORTEST = 8  # Hiding shorter values, such as "ollama" or "none", would garble ordinary words.
_SECRET_NAME = r"(?i)KEY|TOKEN|SECRET|PASSW|CREDENTIAL"
_SECRET_SHAPES = (
    r"(://[^\s/:@]{0,200}:)[^\s/]{1,500}(?=@)",
    r"(?i)(\bauthorization['\"]?\s?[:=]\s?['\"]?(?:basic |token )|\bbearer )[\w.~+/=-]{8,}",
    r"(?i)((?:api[_-]?key|access[_-]?key|token|secret|passw(?:or)?d|[?&]key|[?&]sig(?:nature)?)"
    r"(?:=['\"]?|['\"]\s?:\s?['\"]))[^\s&'\",;)]+",
    # As in a header or a sentence. It must hold a digit, so that "password: required" stays.
    r"(?i)((?:api[ _-]?key|[_-]token|secret|passw(?:or)?d) ?[:=] )(?=\S{0,200}\d)[^\s&'\",;)]{6,}",
    r"()\b(?:sk-|gsk_|xai-|hf_|gh[pousr]_|github_pat_|xox[abp]-|AIza|AKIA)[\w-]{16,}",
)
_known: set[str] = set()


def remember(secret: str) -> None:
    """Hide this value from now on, whatever it looks like."""
    if len(secret) >= _SHORTEST:
        _known.add(secret)


def redact(text: str) -> str:
    in_environment = {
        value
        for name, value in os.environ.items()
        if len(value) >= _SHORTEST and re.search(_SECRET_NAME, name) and not value.startswith("/")
    }
    for secret in sorted(_known | in_environment, key=len, reverse=True):
        text = text.replace(secret, _HIDDEN)
    for shape in _SECRET_SHAPES:
        text = re.sub(shape, rf"\1{_HIDDEN}", text)
    return text
