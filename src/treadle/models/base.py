"""What the loop needs of a model."""

from __future__ import annotations

from abc import ABC, abstractmethod

from treadle.core.attachments import File
from treadle.core.effects import Flow
from treadle.core.messages import Reply
from treadle.core.request import Request


class LanguageModel(ABC):
    """What `Model`, `CustomModel` and the testing models have in common, for annotations.

    Shared by threads and tasks, so it keeps nothing that belongs to one conversation.
    """

    name: str  # as the user wrote it, such as "ollama:qwen2.5"
    window: int | None = None  # tokens of prompt and reply together; the loop lowers it on an overflow
    max_tools: int | None = None
    # Whether calls are described in the prompt. Such a model is not trusted to write summaries.
    prompted: bool = False

    @property
    def guided(self) -> bool:
        """Whether it is so small that it is led through each decision. Known after `prepare`."""
        return False

    def prepare(self, tokens: int) -> Flow[None]:
        """Get ready for a prompt of about this size: start the engine, learn the window.

        Runs before every request, so it must cost nothing once it is done. Raises `Failure`.
        """
        yield from ()

    @abstractmethod
    def converse(self, request: Request) -> Flow[Reply]:
        """Make one attempt at a whole reply, yielding `Text` and `Reasoning` as it comes.

        Raises `Failure`, and leaves retries and fallback to the loop. Call ids are as the server
        sent them, even if empty or repeated: the loop makes them unique.
        """

    def check_file(self, file: File) -> None:  # noqa: B027
        """Raises `UsageError` if it is known, with no request, to take neither the file nor its text."""

    def close(self) -> None:  # noqa: B027
        """Let go of anything held. The model stays usable."""
