"""An agent holds its conversation, so each run has its own.

Only the async API is used: it can keep one client, where the sync one makes a client for each request.
"""

from openai import AsyncOpenAI
from strands import Agent, tool
from strands.agent.conversation_manager import NullConversationManager
from strands.models.openai import OpenAIModel


class Contender:
    def __init__(self, url, functions, max_steps):
        self.client = AsyncOpenAI(base_url=url, api_key="none")
        self.tools = [tool(function) for function in functions]

    def _agent(self, stream):
        return Agent(
            model=OpenAIModel(client=self.client, model_id="scripted", stream=stream),
            tools=self.tools,
            callback_handler=None,
            conversation_manager=NullConversationManager(),  # The default drops old messages.
        )

    async def arun(self, prompt):
        return (await self._agent(stream=False).invoke_async(prompt)).message["content"][0]["text"]

    def astream(self, prompt):
        return (
            event["data"] async for event in self._agent(stream=True).stream_async(prompt) if "data" in event
        )
