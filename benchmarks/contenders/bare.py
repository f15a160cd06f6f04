"""The floor: a loop on httpx2 and pydantic, with no retries, limits or error handling."""

import functools
import inspect

import httpx2
from pydantic import TypeAdapter
from pydantic_core import from_json, to_json


class Contender:
    def __init__(self, url, functions, max_steps):
        self.url = f"{url}/chat/completions"
        self.tools = {function.__name__: TypeAdapter(function) for function in functions}
        self.definitions = [
            {
                "type": "function",
                "function": {
                    "name": function.__name__,
                    "description": inspect.getdoc(function),
                    "parameters": self.tools[function.__name__].json_schema(),
                },
            }
            for function in functions
        ]

    @functools.cached_property
    def client(self):
        return httpx2.Client(timeout=600)

    @functools.cached_property
    def async_client(self):
        return httpx2.AsyncClient(timeout=600)

    def run(self, prompt):
        messages = [{"role": "user", "content": prompt}]
        while calls := self._take(self.client.post(self.url, content=self._body(messages)), messages):
            messages += [_result(call, self._call(call)) for call in calls]
        return messages[-1]["content"]

    async def arun(self, prompt):
        messages, post = [{"role": "user", "content": prompt}], self.async_client.post
        while calls := self._take(await post(self.url, content=self._body(messages)), messages):
            messages += [_result(call, await self._call(call)) for call in calls]
        return messages[-1]["content"]

    def stream(self, prompt):
        body = self._body([{"role": "user", "content": prompt}], stream=True)
        with self.client.stream("POST", self.url, content=body) as response:
            for line in response.iter_lines():
                if line.startswith("data: {"):
                    for choice in from_json(line[6:])["choices"]:
                        yield choice["delta"].get("content", "")

    def _body(self, messages, stream=False):
        return to_json(
            {"model": "scripted", "messages": messages, "tools": self.definitions, "stream": stream}
        )

    def _take(self, response, messages):
        messages.append(from_json(response.content)["choices"][0]["message"])
        return messages[-1].get("tool_calls")

    def _call(self, call):
        return self.tools[call["function"]["name"]].validate_json(call["function"]["arguments"])


def _result(call, content):
    return {"role": "tool", "tool_call_id": call["id"], "content": content}
