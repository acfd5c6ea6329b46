"""The broker's approved operations as tools of LangChain, which LangGraph's `ToolNode` also runs."""

import asyncio
import json
from typing import Any, Unpack

from langchain_core.tools import BaseTool, ToolException
from pydantic import PrivateAttr

from custody import Caller
from custody.adapters._tools.listing import list_tools
from custody.adapters._tools.options import ToolOptions
from custody.adapters._tools.result import Result
from custody.adapters._tools.tool import BrokerTool

__all__ = ["abroker_tools", "broker_tools"]


def broker_tools(caller: Caller, **options: Unpack[ToolOptions]) -> list[BaseTool]:
    """Returns the approved operations that a member or a claim may use now. Each can be invoked or awaited."""
    return [_Tool.of(tool) for tool in list_tools(caller, options)]


async def abroker_tools(caller: Caller, **options: Unpack[ToolOptions]) -> list[BaseTool]:
    """The asyncio form of `broker_tools`."""
    return await asyncio.to_thread(broker_tools, caller, **options)


class _Tool(BaseTool):
    _tool: BrokerTool = PrivateAttr()

    @classmethod
    def of(cls, tool: BrokerTool) -> BaseTool:
        made = cls(name=tool.name, description=tool.description, args_schema=tool.schema, handle_tool_error=True)
        made._tool = tool
        return made

    def _to_args_and_kwargs(
        self, tool_input: str | dict[str, Any], tool_call_id: str | None
    ) -> tuple[tuple[str, ...], dict[str, Any]]:
        """LangChain gives a tool with a JSON Schema its call's id nowhere else.

        The arguments stay in one piece, so an operation may have one named `self`, `config` or `run_manager`.
        """
        arguments = tool_input if isinstance(tool_input, str) else json.dumps(tool_input)
        return (), {"arguments": arguments, "call_id": tool_call_id}

    def _run(self, arguments: str, call_id: str | None) -> str:
        return _content(self._tool.call(arguments, call_id))

    async def _arun(self, arguments: str, call_id: str | None) -> str:
        return _content(await self._tool.acall(arguments, call_id))


def _content(result: Result) -> str:
    if result.is_error:
        raise ToolException(result.text)
    return result.text
