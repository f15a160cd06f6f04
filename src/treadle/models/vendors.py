"""Who serves which model names, where, and with what quirks."""

from __future__ import annotations

import re
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from treadle.models.dialect import Dialect


class Vendor(NamedTuple):
    protocol: Literal["responses", "chat", "anthropic", "gemini", "ollama"]
    address: str | None
    address_variable: str | None = None
    key_variables: tuple[str, ...] = ()
    key_header: str = "authorization"
    dialect: Dialect = Dialect()
    server: str | None = None  # for one of your own, its class in `selfhosted/`
    stall: float = 300.0  # Reasoning models can think this long in silence.
    pause: float | None = 45.0  # the longest silence in mid-answer
    max_tools: int | None = 128
    bare_host: bool = False  # an address may be only a host or a port
    path_ends: tuple[str, str] | None = None  # a pattern that is cut from an address's end, and what is added
    files: tuple[str, ...] = ()  # the starts of the media types that it takes as they are, pictures aside
    key_shape: str = ""  # where tokens are taken too, a pattern for what is a key and not one of them
    reports_cost: bool = False  # in dollars, with the usage
    if_no_key: str = "pass api_key"
    if_unreachable: str = "check the network"
    if_no_model: str = "check the name {!r}"

    @property
    def self_hosted(self) -> bool:
        return self.server is not None


_PDF = ("application/pdf",)
_SOUND = ("audio/wav", "audio/mpeg")  # all that Chat Completions has a form for
_OPENAI = Dialect(
    output="beside_tools", strict=True, encrypted_reasoning=True, cache_marks=True, cache_key=True
)
_OPEN_MODEL = Dialect(grammar=True, defuse=True)
# A processor can take minutes over a long prompt, and sends nothing meanwhile.
_OWN_SERVER = Vendor("chat", None, dialect=_OPEN_MODEL, stall=900.0, max_tools=None)
_LLAMACPP = _OWN_SERVER._replace(server="llamacpp.LlamaCppServer", if_unreachable="start llama-server")
_COMPATIBLE = _OWN_SERVER._replace(
    server="compatible.CompatibleServer", stall=300.0, max_tools=128, if_unreachable="start the server"
)


def _hosted(protocol: Literal["responses", "chat", "anthropic"], name: str, address: str) -> Vendor:
    stall = 120.0 if protocol == "chat" else 300.0  # The former stream thoughts or keep-alives.
    return Vendor(protocol, address, f"{name}_BASE_URL", (f"{name}_API_KEY",), stall=stall)


VENDORS = {
    "local": _LLAMACPP._replace(pause=None),  # It has no network to lose, and may be starved of the CPU.
    "llamacpp": _LLAMACPP._replace(
        address="http://127.0.0.1:8080",
        address_variable="LLAMACPP_BASE_URL",
        key_variables=("LLAMA_API_KEY",),
        path_ends=("/v1", "/v1"),
    ),
    "ollama": _OWN_SERVER._replace(
        protocol="ollama",
        address="http://127.0.0.1:11434",
        address_variable="OLLAMA_HOST",
        key_variables=("OLLAMA_API_KEY",),
        server="ollama.OllamaServer",
        if_unreachable="start it with `ollama serve`",
        if_no_model="run `ollama pull {}`",
        bare_host=True,
        path_ends=(r"/v1|/api", ""),
    ),
    "openai": _hosted("responses", "OPENAI", "https://api.openai.com/v1")._replace(
        dialect=_OPENAI, files=_PDF
    ),
    "anthropic": _hosted("anthropic", "ANTHROPIC", "https://api.anthropic.com")._replace(
        key_header="x-api-key",
        path_ends=("/v1", "/v1"),
        dialect=Dialect(output="beside_tools", cache_marks=True),
        max_tools=None,
        files=_PDF,
    ),
    "google": Vendor(
        "gemini",
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "x-goog-api-key",
        Dialect(output="beside_tools", signed_calls=True),
        files=(*_PDF, "audio/", "video/"),
    ),
    # For these three, `clouds.py` picks the protocol by the model.
    "azure": Vendor(
        "responses",
        None,
        "AZURE_OPENAI_ENDPOINT",
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        "api-key",
        _OPENAI,
        files=_PDF,
        key_shape=r"(?!eyJ.*\.)",  # Entra's tokens are JWTs.
    ),
    "bedrock": Vendor("chat", None, "AWS_BEDROCK_BASE_URL", ("AWS_BEARER_TOKEN_BEDROCK",)),
    "vertex": Vendor(
        "gemini",
        None,
        "GOOGLE_VERTEX_BASE_URL",
        ("VERTEX_API_KEY",),
        "x-goog-api-key",
        key_shape=r"AIza|AQ\.",
        if_no_key='give api_key a function (--key-command "gcloud auth print-access-token")',
        if_no_model="check the name {!r}, GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION",
    ),
    "groq": _hosted("chat", "GROQ", "https://api.groq.com/openai/v1"),
    "openrouter": _hosted("chat", "OPENROUTER", "https://openrouter.ai/api/v1")._replace(
        dialect=Dialect(cache_marks=True), reports_cost=True, files=_PDF + _SOUND
    ),
    "deepseek": _hosted("chat", "DEEPSEEK", "https://api.deepseek.com")._replace(
        dialect=Dialect(output="never", reasoning_content=True)
    ),
    "mistral": _hosted("chat", "MISTRAL", "https://api.mistral.ai/v1")._replace(
        dialect=Dialect(
            short_ids=True,
            alternate=True,
            stream_options=False,
            cache_key=True,
            renamed=frozenset({("seed", "random_seed")}),
        )
    ),
    "xai": _hosted("responses", "XAI", "https://api.x.ai/v1")._replace(
        dialect=Dialect(encrypted_reasoning=True, cache_key=True), reports_cost=True
    ),
    "chat": _COMPATIBLE._replace(files=_SOUND),
    "responses": _COMPATIBLE._replace(
        protocol="responses", dialect=_OPEN_MODEL._replace(strict=True, encrypted_reasoning=True)
    ),
}
# What holds for a family or a protocol, whoever serves it. The patterns are for "protocol model".
_QUIRKS: dict[str, dict[str, Any]] = {
    r"^chat .*((mi|code|dev|magi|mini|math)stral|[mp]ixtral)": {"short_ids": True, "alternate": True},
    r"gpt[-_]?oss": {"references": False},
    r"^anthropic |claude": {"plain_keys": True},
    r"^ollama |gemini": {"whole_calls": True},
}


def find_vendor(prefix: str, vendor: Vendor, model: str, address: str) -> tuple[str, Vendor]:
    """Who really answers, and their row. A host that we know lends its quirks, but never its key."""
    host = urlsplit(address).hostname or ""
    if prefix in ("chat", "responses"):
        for name, other in VENDORS.items():
            at_azure = name == "azure" and host.endswith(".azure.com")
            if at_azure or (not other.self_hosted and urlsplit(other.address or "").hostname == host):
                header = "api-key" if at_azure else "authorization"
                prefix, vendor = name, other._replace(protocol=vendor.protocol, key_header=header)
                vendor = vendor._replace(key_variables=(), address_variable=None)
                break
    if prefix == "azure" and "/deployments/" in address:
        vendor = vendor._replace(protocol="chat")
    prefix = {"bedrock": "aws", "vertex": "google"}.get(prefix, prefix)
    if prefix in ("openai", "azure") and vendor.protocol == "chat":
        vendor = vendor._replace(files=_PDF + _SOUND)
    elif vendor.protocol == "responses":
        vendor = vendor._replace(files=tuple(kind for kind in vendor.files if kind not in _SOUND))
    elif prefix == "google" and vendor.protocol == "chat":
        vendor = vendor._replace(files=_SOUND)
    dialect = vendor.dialect
    if prefix == "google" and re.search(r"gemini-[12]\b", model):
        dialect = dialect._replace(output="alone")
    for pattern, quirks in _QUIRKS.items():
        if re.search(pattern, f"{vendor.protocol} {model.lower()}"):
            dialect = dialect._replace(**quirks)
    return prefix, vendor._replace(dialect=dialect)
