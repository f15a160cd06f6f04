from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


class Contender:
    def __init__(self, url, functions, max_steps):
        model = ChatOpenAI(model="scripted", base_url=url, api_key="none")
        self.agent = create_agent(model, functions).with_config(recursion_limit=2 * max_steps)

    def run(self, prompt):
        return self.agent.invoke({"messages": [prompt]})["messages"][-1].content

    async def arun(self, prompt):
        return (await self.agent.ainvoke({"messages": [prompt]}))["messages"][-1].content

    def stream(self, prompt):
        for message, _ in self.agent.stream({"messages": [prompt]}, stream_mode="messages"):
            if message.type != "tool":
                yield message.content

    async def astream(self, prompt):
        async for message, _ in self.agent.astream({"messages": [prompt]}, stream_mode="messages"):
            if message.type != "tool":
                yield message.content
