from llm import Tool
from llm.default_plugins.openai_models import AsyncChat, Chat


class Contender:
    def __init__(self, url, functions, max_steps):
        self.model, self.async_model = (
            kind("scripted", api_base=url, supports_tools=True) for kind in (Chat, AsyncChat)
        )
        self.tools = [Tool.function(function) for function in functions]
        self.max_steps = max_steps

    def _chain(self, model, prompt, stream):
        conversation = model.conversation(tools=self.tools, chain_limit=self.max_steps)
        return conversation.chain(prompt, stream=stream, key="none")

    def run(self, prompt):
        return self._chain(self.model, prompt, stream=False).text()

    async def arun(self, prompt):
        return await self._chain(self.async_model, prompt, stream=False).text()

    def stream(self, prompt):
        return self._chain(self.model, prompt, stream=True)

    def astream(self, prompt):
        return self._chain(self.async_model, prompt, stream=True)
