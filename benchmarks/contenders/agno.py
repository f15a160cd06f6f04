from agno.agent import Agent
from agno.models.openai import OpenAIChat


class Contender:
    def __init__(self, url, functions, max_steps):
        model = OpenAIChat(id="scripted", base_url=url, api_key="none")
        self.agent = Agent(model=model, tools=functions, telemetry=False)

    def run(self, prompt):
        return self.agent.run(prompt).content

    async def arun(self, prompt):
        return (await self.agent.arun(prompt)).content

    def stream(self, prompt):
        return (event.content or "" for event in self.agent.run(prompt, stream=True))

    def astream(self, prompt):
        return (event.content or "" async for event in self.agent.arun(prompt, stream=True))
