from treadle import Agent, Text, tool


class Contender:
    def __init__(self, url, functions, max_steps):
        self.agent = Agent(
            "chat:scripted", base_url=url, api_key="none", tools=functions, max_steps=max_steps
        )

    def declare_read_only(self):
        self.agent = self.agent.replace(tools=[tool(one, read_only=True) for one in self.agent.tools])

    def run(self, prompt):
        return self.agent.run(prompt).text

    async def arun(self, prompt):
        return (await self.agent.arun(prompt)).text

    def stream(self, prompt):
        return (event.text for event in self.agent.stream(prompt) if isinstance(event, Text))

    def astream(self, prompt):
        return (event.text async for event in self.agent.astream(prompt) if isinstance(event, Text))
