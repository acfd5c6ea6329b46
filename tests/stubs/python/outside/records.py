"""What the issuer stores, in the forms that Authlib asks for."""

import time
from dataclasses import dataclass

from authlib.oauth2.rfc6749 import AuthorizationCodeMixin, ClientMixin, TokenMixin


@dataclass
class Client(ClientMixin):
    id: str
    secret: str | None
    redirect_uris: list[str]
    auth_method: str = "client_secret_basic"
    grant_types: tuple[str, ...] = ("authorization_code", "refresh_token")

    def get_client_id(self):
        return self.id

    def get_default_redirect_uri(self):
        return None

    def get_allowed_scope(self, scope):
        return scope or ""

    def check_redirect_uri(self, redirect_uri):
        return redirect_uri in self.redirect_uris

    def check_client_secret(self, client_secret):
        return client_secret == self.secret

    def check_endpoint_auth_method(self, method, endpoint):
        return method == self.auth_method

    def check_response_type(self, response_type):
        return response_type == "code"

    def check_grant_type(self, grant_type):
        return grant_type in self.grant_types


@dataclass
class Consent:
    """What a user has allowed. It is shared by a code and every token that descends from it."""

    user: str
    client_id: str
    scope: str
    resource: str
    is_revoked: bool = False


@dataclass
class Code(AuthorizationCodeMixin):
    consent: Consent
    redirect_uri: str
    code_challenge: str
    code_challenge_method: str
    is_used: bool = False

    def get_redirect_uri(self):
        return self.redirect_uri

    def get_scope(self):
        return self.consent.scope


@dataclass
class Token(TokenMixin):
    consent: Consent
    access: str
    refresh: str | None
    expire_time: float
    is_rotated: bool = False

    def check_client(self, client):
        return client.id == self.consent.client_id

    def get_scope(self):
        return self.consent.scope

    def is_expired(self):
        return time.time() >= self.expire_time

    def is_revoked(self):
        return self.consent.is_revoked
