"""Stubs for a Custody fleet, and a channel to give them.

For example:

    designer = Client(Config.from_env()).member("local", "designer")
    ConversationServiceStub(designer).CreateConversation(CreateConversationRequest(title="Launch"))
"""

from custody import _tokens
from custody._channel import Caller
from custody._client import Client
from custody._config import Config, Service
from custody._error import CustodyError

__all__ = ["Caller", "Client", "Config", "CustodyError", "Service"]

_tokens.seal_messages()
