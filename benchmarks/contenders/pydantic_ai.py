from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


class Contender:
    def __init__(self, url, functions, max_steps):
        model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=url, api_key="none"))
        self.agent = Agent(model, tools=functions)
        self.limits = UsageLimits(request_limit=max_steps)

    def run(self, prompt):
        return self.agent.run_sync(prompt, usage_limits=self.limits).output

    async def arun(self, prompt):
        return (await self.agent.run(prompt, usage_limits=self.limits)).output

    async def astream(self, prompt):
        async with self.agent.run_stream(prompt, usage_limits=self.limits) as response:
            async for text in response.stream_text(delta=True, debounce_by=None):
                yield text
