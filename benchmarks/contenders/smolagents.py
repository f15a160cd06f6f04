"""An agent holds its run's memory, so each run has its own. There is no async API, so runs share threads."""

from concurrent.futures import ThreadPoolExecutor

from smolagents import ChatMessageStreamDelta, LogLevel, OpenAIModel, ToolCallingAgent, tool


class Contender:
    takes_async_tools = False

    def __init__(self, url, functions, max_steps):
        self.options = {
            "model": OpenAIModel("scripted", api_base=url, api_key="none"),
            "tools": [tool(function) for function in functions],
            "max_steps": max_steps,
            "verbosity_level": LogLevel.OFF,
        }
        self.agent = ToolCallingAgent(**self.options)
        self.threads = ThreadPoolExecutor(200)

    def run(self, prompt):
        return self.agent.run(prompt)

    async def arun(self, prompt):
        import asyncio

        return await asyncio.wrap_future(self.threads.submit(ToolCallingAgent(**self.options).run, prompt))

    def stream(self, prompt):
        for event in ToolCallingAgent(**self.options, stream_outputs=True).run(prompt, stream=True):
            if isinstance(event, ChatMessageStreamDelta) and event.content:
                yield event.content
