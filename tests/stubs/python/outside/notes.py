"""An MCP server made with the official SDK, which takes only the issuer's tokens that name it as their resource."""

import asyncio
import socket
import threading
from typing import Annotated

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve, Sample
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CreateMessageResult, SamplingMessage, TextContent, ToolAnnotations
from pydantic import BaseModel

from outside.front import Front


class Confirmation(BaseModel):
    sure: bool


def confirm():
    return Elicit("Are you sure?", Confirmation)


def summarize():
    return Sample([SamplingMessage(role="user", content=TextContent(text="Summarize."))], max_tokens=10)


class Notes:
    """`notes/add` records its note at once, and answers when `go_on` is set."""

    def __init__(self, issuer, *, has_sessions, is_json):
        listener = socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.url, self._issuer, self.go_on = f"{self.origin}/mcp", issuer, threading.Event()
        issuer.resources.append(self.url)
        auth = AuthSettings(
            issuer_url=issuer.origin,
            resource_server_url=self.url,
            required_scopes=["notes"],
            validate_token_resource=True,
        )
        self._mcp = MCPServer("notes", token_verifier=self, auth=auth, log_level="CRITICAL")
        self._add_tools()
        self.front = Front(self._mcp.streamable_http_app(json_response=is_json), issuer, has_sessions)
        self.reset()
        self._http = uvicorn.Server(uvicorn.Config(self.front, log_level="critical", timeout_graceful_shutdown=1))
        threading.Thread(target=self._http.run, args=([listener],), daemon=True).start()

    def reset(self):
        self.added, self.front.requests = [], []
        self.go_on.set()
        self.describe("Says who is calling.")

    def close(self):
        self.go_on.set()
        self._http.should_exit = True

    def describe(self, description):
        """Changes the description of `whoami`."""
        self._mcp.remove_tool("whoami")
        hints = ToolAnnotations(read_only_hint=True)
        self._mcp.add_tool(whoami, description=description, annotations=hints)

    async def verify_token(self, value):
        token = self._issuer.find(value)
        if token is None or token.access != value or token.is_expired() or token.is_revoked():
            return None
        consent = token.consent
        # The SDK would tie a session to its subject. It is not told one, so keeping sessions apart is up to the broker.
        return AccessToken(
            token=value,
            client_id=consent.client_id,
            scopes=consent.scope.split(),
            resource=consent.resource,
            claims={"user": consent.user},
        )

    def _add_tools(self):
        tool = self._mcp.tool
        self._mcp.add_tool(whoami)

        @tool("notes/add", description="Adds a note.")
        async def add(text: str) -> str:
            self.added.append(text)
            await asyncio.to_thread(self.go_on.wait)
            return f"Added {text}."

        @tool("notes/count", description="Counts the notes.")
        async def count(context: Context) -> dict[str, int]:
            await context.report_progress(1, 2)
            return {"count": len(self.added)}

        @tool("notes/purge", description="Deletes all notes. It needs the scope `purge`.")
        def purge() -> str:
            self.added.clear()
            return "Purged."

        @tool(description="Says how it was called.")
        def echo() -> str:
            return f"You sent {get_access_token().token}."

        @tool(description="Always fails.")
        def fail() -> str:
            raise ToolError("the notebook is full")

        @tool(description="Draws the notes.")
        def draw():
            return ["A chart.", Image(data=b"\x89PNG" * 100, format="png")]

        @tool(description="Asks the user first.")
        def elicit(answer: Annotated[Confirmation, Resolve(confirm)]) -> str:
            return "Confirmed."

        @tool(description="Asks the client's model.")
        def sample(answer: Annotated[CreateMessageResult, Resolve(summarize)]) -> str:
            return "Summarized."

        @tool(description="Asks the user, whether or not the client can.")
        async def insist(context: Context) -> str:
            return (await context.elicit("Are you sure?", Confirmation)).action


def whoami() -> str:
    return get_access_token().claims["user"]
