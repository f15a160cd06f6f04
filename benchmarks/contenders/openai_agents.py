from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

set_tracing_disabled(True)


class Contender:
    def __init__(self, url, functions, max_steps):
        model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=url, api_key="none"))
        self.agent = Agent("agent", model=model, tools=[function_tool(function) for function in functions])
        self.max_steps = max_steps

    def run(self, prompt):
        return Runner.run_sync(self.agent, prompt, max_turns=self.max_steps).final_output

    async def arun(self, prompt):
        return (await Runner.run(self.agent, prompt, max_turns=self.max_steps)).final_output

    async def astream(self, prompt):
        async for event in Runner.run_streamed(self.agent, prompt, max_turns=self.max_steps).stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                yield event.data.delta
