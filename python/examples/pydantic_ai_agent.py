"""A Pydantic AI agent in a wardfs workspace. Run it in a project's directory, then `wardfs diff`.

Its model is scripted, so it needs no key. Give `Agent` a model's name to use a real one.
"""

from typing import Any

import pydantic_ai
from pydantic_ai import Agent, ModelRetry, RunContext
from pydantic_ai.capabilities import AbstractCapability, WrapToolExecuteHandler
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from wardfs import Client, Mount, PathError

# With the banner goes its check for updates.
pydantic_ai.BANNER_ENABLED = False


class OnTheRecord(AbstractCapability[Mount]):
    """Records each model call, and makes each tool call a step."""

    async def after_model_request(
        self, ctx: RunContext[Mount], *, response: ModelResponse, **_: object
    ) -> ModelResponse:
        used, model = response.usage, ctx.model.model_name
        ctx.deps.model_call(model, input_tokens=used.input_tokens, output_tokens=used.output_tokens)
        return response

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Mount],
        *,
        call: ToolCallPart,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
        **_: object,
    ) -> object:
        try:
            with ctx.deps.step(call.tool_name, args, call_id=call.tool_call_id) as step:
                step.result = await handler(args)
        except PathError as refusal:
            raise ModelRetry(refusal.message) from refusal
        return step.result


SCRIPT: list[ToolCallPart | TextPart] = [
    ToolCallPart("read_file", {"path": ".env"}),
    ToolCallPart("read_file", {"path": "README.md"}),
    ToolCallPart("write_file", {"path": "SUMMARY.md", "text": "A small project.\n"}),
    TextPart("I wrote SUMMARY.md."),
]


def scripted(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    return ModelResponse([SCRIPT[sum(isinstance(it, ModelResponse) for it in messages)]])


agent = Agent(FunctionModel(scripted), deps_type=Mount, capabilities=[OnTheRecord()])


@agent.tool
def read_file(ctx: RunContext[Mount], path: str) -> str:
    return ctx.deps.resolve(path).read_text()


# Alone, so that each change belongs to one step for certain.
@agent.tool(sequential=True)
def write_file(ctx: RunContext[Mount], path: str, text: str) -> int:
    return ctx.deps.resolve(path).write_text(text)


if __name__ == "__main__":
    prompt = "Sum this project up in SUMMARY.md."
    with Client() as client, client.mount(agent="writer") as ws:
        ws.prompt(prompt)
        print(agent.run_sync(prompt, deps=ws).output)
