"""A llama-server whose model has a small model's habits, for testing what Treadle makes of them."""

import json
import math
import re

import httpx2

from treadle import Model


class SmallModel:
    """It always wants `plan`, gives each tool the next of its `arguments`, and says `answer`."""

    def __init__(self, plan=(), arguments=None, answer="All right.", eagerness=9.0):
        self.plan, self.answer, self.eagerness = list(plan), answer, eagerness
        self.arguments = {name: list(tries) for name, tries in (arguments or {}).items()}
        self.prompts = []
        self.chats = []
        self.written = 0  # tokens of arguments
        client = httpx2.Client(transport=httpx2.MockTransport(self.handle))
        self.model = Model("llamacpp:small", base_url="http://127.0.0.1:9/v1", http_client=client)

    def handle(self, request):
        body = json.loads(request.content or "{}")
        if request.url.path == "/v1/chat/completions":
            self.chats.append(body)
            pieces = [{"delta": {"content": letter}} for letter in self.answer]
            pieces.append({"delta": {}, "finish_reason": "stop"})
            events = "".join(f"data: {json.dumps({'choices': [piece]})}\n\n" for piece in pieces)
            return httpx2.Response(200, text=events + "data: [DONE]\n\n")
        turns = "".join(f"<|{turn['role']}|>{turn['content']}" for turn in body.get("messages", ()))
        pages = {
            "/props": {"n_ctx": 8192, "chat_template_caps": {"supports_tools": False}},
            "/v1/models": {"data": [{"meta": {"n_params": 1_711_376_384}}]},
            "/apply-template": {"prompt": f"{turns}<|assistant|>"},
        }
        return httpx2.Response(200, json=pages.get(request.url.path) or self.complete(body))

    def complete(self, body):
        self.prompts.append(body["prompt"])
        reply = body["prompt"].rpartition("<|assistant|>")[2]
        calls = reply.split('{"name": "')[1:]
        calls = [
            call for index, call in enumerate(calls) if '", "arguments"' in call or index == len(calls) - 1
        ]
        if not body["n_probs"]:
            name, _, begun = reply.rpartition('", "arguments":')
            tries = self.arguments.get(name.rpartition('"')[2]) or [{begun.split('"')[1]: "0"}]
            is_last_piece = body["stop"][:1] in ([], ["}}"])
            text = " " + json.dumps(tries.pop(0) if len(tries) > 1 and is_last_piece else tries[0]) + "}"
            if "json_schema" in body:
                return {"content": text[1:-1]}
            text = re.split("|".join(map(re.escape, body["stop"])), text.removeprefix(begun))[0]
            room = 3 * body["n_predict"]  # characters
            self.written += len(text[:room]) // 3
            return {"content": text[:room], "stop_type": "limit" if len(text) > room else "word"}
        if not reply:
            call = 1 / (1 + math.exp(-self.eagerness))
            likely = {"<": call, "The": 1 - call}
        elif '"arguments"' in calls[-1]:
            end = "," if len(calls) < len(self.plan) else "]"
            likely = {'"}}' + end: 0.5, "}}" + end: 0.5}
        else:
            likely = dict.fromkeys((f'{name}"' for name in self.plan[len(calls) - 1 :]), 0.1) or {"?": 1.0}
        tokens = [{"token": token, "logprob": math.log(p)} for token, p in likely.items()]
        return {"content": tokens[0]["token"], "completion_probabilities": [{"top_logprobs": tokens}]}
