"""The tools in the form of the OpenAI Agents SDK."""

import asyncio
from typing import Any, Unpack

from agents import FunctionTool, Tool
from agents.tool_context import ToolContext

from custody import Caller
from custody.adapters._tools.listing import list_tools
from custody.adapters._tools.options import ToolOptions
from custody.adapters._tools.tool import BrokerTool


def broker_tools(caller: Caller, **options: Unpack[ToolOptions]) -> list[Tool]:
    """Returns the approved operations that a member or a claim may use now, for an `Agent`'s `tools`."""
    return [_function_tool(tool) for tool in list_tools(caller, options)]


async def abroker_tools(caller: Caller, **options: Unpack[ToolOptions]) -> list[Tool]:
    """The asyncio form of `broker_tools`."""
    return await asyncio.to_thread(broker_tools, caller, **options)


def _function_tool(tool: BrokerTool) -> FunctionTool:
    async def invoke(context: ToolContext[Any], arguments: str) -> str:
        return (await tool.acall(arguments, context.tool_call_id)).text

    return FunctionTool(tool.name, tool.description, tool.schema, invoke, strict_json_schema=False)
