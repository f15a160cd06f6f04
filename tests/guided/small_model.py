"""A llama-server whose model has the habits that a test gives it."""

import json
import math
import re

import httpx2

from treadle import Model
from treadle.guided.quizzes import CLAUSE, KIND, LANGUAGE, MATCH, VALUE

USER, ASSISTANT = "<|user|>", "<|assistant|>"
QUIZZES = {KIND: "kind", CLAUSE: "clause_is", VALUE: "stated", LANGUAGE: "written_in", MATCH: "call_is"}


class SmallModel:
    """It wants to make the calls of `plan` in order, each until it has a result, and then to say `reply`.

    Every token of its arguments has the chance `confidence`, but for those in `chances`.
    It says yes to any question put aside, and answers each of the `QUIZZES` with its habit.
    """

    def __init__(self, wants, plan=(), reply="Done!", *, writes=(), size=3e9, options=None, **habits):
        self.wants, self.plan, self.reply, self.writes, self.size = wants, plan, reply, writes, size
        self.habits = {
            "language": "English",
            "clause": "none",
            "met": "yes",
            "aside": "yes",
            "call_is": "right",
        }
        self.habits |= {"kind": "order", "clause_is": "condition", "stated": "something"} | habits
        self.habits.setdefault("written_in", self.habits["language"])
        self.prompts = []
        kind = httpx2.AsyncClient if habits.get("driver") == "async" else httpx2.Client
        client = kind(transport=httpx2.MockTransport(self.handle))
        self.model = Model(
            "llamacpp:small", base_url="http://127.0.0.1:9/v1", http_client=client, **options or {}
        )

    def handle(self, request):
        body = json.loads(request.content or "{}")
        if request.url.path == "/completion":
            return self.stream(body)
        if request.url.path == "/v1/chat/completions":
            choice = {"message": {"content": "Unguided."}, "finish_reason": "stop"}
            return httpx2.Response(200, json={"choices": [choice]})
        turns = "".join(f"<|{turn['role']}|>{turn['content']}" for turn in body.get("messages", ()))
        pages = {
            "/props": {
                "n_ctx": self.habits.get("window", 8192),
                "chat_template_caps": {"supports_tools": True},
            },
            "/v1/models": {"data": [{"meta": {"n_params": int(self.size)}}]},
            "/apply-template": {"prompt": turns + ASSISTANT},
        }
        return httpx2.Response(200, json=pages[request.url.path])

    def stream(self, body):
        self.prompts.append(body["prompt"])
        text = self.habits["json"] if "json_schema" in body else self.go_on(body["prompt"], body["n_predict"])
        words = re.findall(r" ?[^ ]+", text)
        usual = self.habits.get("confidence", 0.999)
        events = []
        for word in words[: body["n_predict"]]:
            token = {"token": word, "logprob": math.log(self.habits.get("chances", {}).get(word, usual))}
            rivals = [token, *self.rivals(body["prompt"])]
            events.append({"content": word, "completion_probabilities": [token | {"top_logprobs": rivals}]})
        events.append({"stop": True, "stop_type": "limit" if len(words) > body["n_predict"] else "eos"})
        if not body["stream"]:
            content = "".join(event.get("content", "") for event in events)
            tokens = [token for event in events[:-1] for token in event["completion_probabilities"]]
            return httpx2.Response(
                200, json=events[-1] | {"content": content, "completion_probabilities": tokens}
            )
        return httpx2.Response(200, text="".join(f"data: {json.dumps(event)}\n\n" for event in events))

    def rivals(self, prompt):
        if prompt.endswith("Wants:") and "or_wants" in self.habits:
            return [{"token": f" {self.habits['or_wants']}", "logprob": math.log(0.6)}]
        if prompt.rpartition("\n")[2].partition("(")[0] in self.habits.get("may_write", ()):
            return [{"token": " writes", "logprob": math.log(0.3)}]
        return []

    def go_on(self, prompt, limit):
        line = prompt.rpartition(ASSISTANT)[2].rpartition("\n")[2]
        for quiz, habit in QUIZZES.items():
            if quiz.question in prompt and line.endswith("->"):
                return f" {self.habits[habit]}\n"
        if line.endswith("->"):
            return " writes" if line.partition("(")[0] in self.writes else " reads"
        if line.startswith("- "):
            return " id" if line.endswith("id:") else " value"
        now = prompt.rpartition("Language:")[2]
        made = len(re.findall(r"Call: (?!.*None).*\)\n", now))
        following = self.plan[made] if made < len(self.plan) else None
        if "Meant:" in now.rpartition(ASSISTANT)[2] and "corrected" in self.habits:
            following = self.habits["corrected"]
        if line.startswith("Call: "):
            written = line.removeprefix("Call: ")
            return following.removeprefix(written) if following and following.startswith(written) else "()"
        if line.startswith("Reply"):
            said = line.partition(":")[2]
            if "Math:" in now:
                return " It is " + now.rpartition("= ")[2].split()[0]
            return f" {self.reply}".removeprefix(said)
        answers = {
            "Language:": self.habits["language"],
            "Wants:": self.wants,
            "If-clause:": self.habits["clause"],
            "Check:": "I see.",
            "Find out:": "whether it holds",
            "Pick:": self.habits.get("pick", "one of them"),
            "Clause is true:": self.habits["met"],
            "Answer:": self.habits["aside"],
            "Done:": "yes",
            "Math:": self.habits.get("math", "none"),
            "Call:": (following or "?").partition("(")[0] + "(",
        }
        if line:
            return f" {answers[line]}"
        if now.endswith(")\n"):
            return "Call" if following and self.habits.get("hasty") else "Wait"
        return "Call" if following else "Reply"
