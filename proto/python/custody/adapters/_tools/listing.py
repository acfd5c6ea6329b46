"""Finds the tools that a caller may use."""

import warnings

from custody import Caller
from custody.adapters import SourceUnreadable
from custody.adapters._tools.options import ToolOptions
from custody.adapters._tools.tool import BrokerTool
from custody.credential_broker.v1.sources_pb2 import ListToolsRequest, Tool
from custody.credential_broker.v1.sources_pb2_grpc import ToolServiceStub

_PAGE_SIZE = 100


def list_tools(caller: Caller, options: ToolOptions) -> list[BrokerTool]:
    if unknown := options.keys() - ToolOptions.__optional_keys__:
        raise TypeError(f"there is no option {min(unknown)!r}")
    limit = options.get("limit")
    if (limit is not None and limit < 1) or options.get("max_characters", 1) < 1:
        raise ValueError("limit and max_characters must be at least 1")
    request = ListToolsRequest(
        query=options.get("query", ""),
        source_id=options.get("source_id", ""),
        conversation_id=options.get("conversation_id", ""),
        page_size=min(limit or _PAGE_SIZE, _PAGE_SIZE),
    )
    tools: list[Tool] = []
    unreadable: set[str] = set()
    while True:
        page = ToolServiceStub(caller).ListTools(request)
        tools.extend(page.tools)
        unreadable.update(page.unreadable_source_ids)
        request.page_token = page.next_page_token
        if not page.next_page_token or (limit is not None and len(tools) >= limit):
            break
    if unreadable:
        options.get("on_unreadable", _warn)(sorted(unreadable))
    return [BrokerTool(caller, tool, options) for tool in tools[:limit]]


def _warn(source_ids: list[str]) -> None:
    message = f"the tools of these sources are left out, because they cannot be read now: {', '.join(source_ids)}"
    warnings.warn(message, SourceUnreadable, stacklevel=4)
