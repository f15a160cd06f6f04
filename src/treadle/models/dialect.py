"""What one server takes, in the details where servers of one protocol differ."""

from __future__ import annotations

from typing import Literal, NamedTuple

UNSIGNED = "skip_thought_signature_validator"  # Gemini's stand-in for another model's signature


class Dialect(NamedTuple):
    """What a server takes. It starts from the vendor's row, and changes when the server refuses a part."""

    output: Literal["beside_tools", "alone", "never"] = "alone"  # when it can enforce the answer's schema
    strict: bool = False  # OpenAI's strict schemas
    grammar: bool = False  # schemas must be simple enough to compile
    defuse: bool = False  # control tokens in text would be obeyed
    images: bool = True
    native: bool = True  # reasoning and signatures go back
    tool_choice: bool = True
    stream_options: bool = True
    encrypted_reasoning: bool = False  # it must be asked for
    cache_marks: bool = False
    mark_on_body: bool = True  # Claude takes one mark on the body, which stands for one on the last block
    cache_key: bool = False
    short_ids: bool = False  # nine letters or digits
    alternate: bool = False  # a user message may follow only a reply
    reasoning_content: bool = False  # every reply needs the field
    signed_calls: bool = False
    vertex: bool = False  # Claude's name is in the path there, and the protocol's version in the body
    max_tokens: int = 32_000  # where the protocol needs a limit
    most_tokens: int | None = None  # for a reply, whatever the settings say
    stream: bool = True
    system: bool = True  # instructions have a role of their own
    references: bool = True  # the model sees what a schema's `$ref` names
    plain_keys: bool = False  # in the names of parameters
    whole_calls: bool = False  # it is silent while the model writes a call
    renamed: frozenset[tuple[str, str]] = frozenset()  # settings: our name, and the server's
    dropped: frozenset[str] = frozenset()  # settings
