"""Stands before an MCP server. It records each request, guards one tool with a scope, and can make the server old."""

import json
from types import SimpleNamespace

from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import Request
from starlette.responses import JSONResponse


class Front:
    """The sessions in `lost` are answered as a server that has restarted would answer them."""

    def __init__(self, app, issuer, has_sessions):
        self._app, self._issuer, self._has_sessions = app, issuer, has_sessions
        self.requests, self.lost = [], set()

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        unread = [{"type": "http.request", "body": await request.body()}]

        async def replay():
            return unread.pop() if unread else await receive()

        refusal = self._refusal(request.headers, json.loads(await request.body()))
        await (refusal or self._app)(scope, replay, send)

    def _refusal(self, headers, message):
        token = self._issuer.find(headers.get("authorization", "").removeprefix("Bearer "))
        seen = SimpleNamespace(
            user=token and token.consent.user,
            session=headers.get("mcp-session-id"),
            version=headers.get("mcp-protocol-version"),
            tool=message["params"]["name"] if message.get("method") == "tools/call" else None,
        )
        self.requests.append(seen)
        if token is None:
            return None
        if self._has_sessions and seen.version not in (None, *HANDSHAKE_PROTOCOL_VERSIONS):
            # As the SDK answered before it knew a stateless version.
            error = {"code": -32600, "message": "Bad Request: Missing session ID"}
            return JSONResponse({"jsonrpc": "2.0", "id": "server-error", "error": error}, 400)
        if seen.session in self.lost:
            error = {"code": -32600, "message": "Session not found"}
            return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 404)
        if seen.tool == "notes/purge" and "purge" not in token.consent.scope.split():
            challenge = 'Bearer error="insufficient_scope", scope="notes purge"'
            return JSONResponse({"error": "insufficient_scope"}, 403, {"www-authenticate": challenge})
        return None
