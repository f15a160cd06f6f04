"""Parts a reply's thoughts from its answer, where the server left both in the text."""

from __future__ import annotations

import re

_HARMONY = "<|start|>assistant"
# What opens thoughts, and what closes them.
_THOUGHTS = {
    **{f"<{word}>": f"</{word}>" for word in ("think", "thinking", "thought", "mm:think", "seed:think")},
    "[THINK]": "[/THINK]",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|>",
    f"{_HARMONY}<|channel|>analysis<|message|>": "<|end|>",
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",
    "to=self<|message|>": "<|eom|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
}
_ANSWERS = (
    "<|channel|>final<|message|>",
    f"{_HARMONY}<|channel|>final<|message|>",
    "<|open|>response<|sep|>",
    "to=user<|message|>",
    f"{_HARMONY} to=user<|message|>",
    "<|START_RESPONSE|>",
)
_AFTER_ANSWER = r"(?:<\|(?:return|end|eot|END_RESPONSE)\|>|<\|close\|>\w+<\|sep\|>)+\s*\Z"
_OPENERS = (*_THOUGHTS, *_ANSWERS)
_MENTION = r" [a-z]|\.\.\.|\u2026"  # as in "<think> is a tag"
_LONE_CLOSER = r"""(?<![ `"'(])(?:</(?:\w+:)?think>|<\|close\|>think<\|sep\|>)\s*"""


class Thoughts:
    """Only a tag that opens the reply counts, so an answer can still mention one."""

    def __init__(self) -> None:
        self.active = True  # False once the answer has begun
        self.opener = ""  # of the last thoughts, if there were any
        self._closer = ""
        self._unsure = ""

    def feed(self, text: str, last: bool = False) -> tuple[str, str]:
        """What is now known to be thoughts, and what to be the answer."""
        text, thoughts, self._unsure = self._unsure + text, "", ""
        while True:
            if self._closer:
                thought, closed, text = text.partition(self._closer)
                if not closed:
                    sizes = range(len(self._closer) - 1, 0, -1)
                    kept = 0 if last else next((n for n in sizes if thought.endswith(self._closer[:n])), 0)
                    self._unsure = thought[len(thought) - kept :]
                    return thoughts + thought[: len(thought) - kept], ""
                thoughts, self._closer = thoughts + thought, ""
            start = text.lstrip()
            opener = next((opener for opener in _OPENERS if start.startswith(opener)), "")
            after = start[len(opener) :]
            too_early = (
                after in ("", " ", ".", "..") if opener else any(o.startswith(start) for o in _OPENERS)
            )
            if too_early and not last and len(text) < 1000:
                self._unsure = text
                return thoughts, ""
            if not opener or (opener in _THOUGHTS and re.match(_MENTION, after)):
                self.active = False
                return thoughts, start if self.opener else text
            text, self._closer, self.opener = after, _THOUGHTS.get(opener, ""), opener


def without_ending(answer: str) -> str:
    return re.sub(_AFTER_ANSWER, "", answer) if answer.rstrip().endswith("|>") else answer


def split_unopened(text: str) -> tuple[str, str] | None:
    """Thoughts and answer, where the template opened the thoughts in the prompt. Only the end shows it."""
    if text.startswith("analysis") and "assistantfinal" in text:  # gpt-oss, with its tokens taken out
        thoughts, _, answer = text.removeprefix("analysis").partition("assistantfinal")
        return thoughts, answer
    closer = re.search(_LONE_CLOSER, text) if "think>" in text or "think<|" in text else None
    before = text[: closer.start()] if closer else ""
    if not closer or "think>" in before or before.count("```") % 2:
        return None
    return before, text[closer.end() :]
