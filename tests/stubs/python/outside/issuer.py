"""An OAuth authorization server made with Authlib. Whoever the header `x-user` names is signed in, and consents."""

import time

from authlib.integrations.flask_oauth2 import AuthorizationServer
from authlib.oauth2 import OAuth2Error
from authlib.oauth2.rfc8414 import AuthorizationServerMetadata
from flask import request

from outside import grants
from outside.records import Token
from outside.wsgi import Served


class Issuer(Served):
    def __init__(self):
        super().__init__()
        self.resources = []
        self.reset()
        self.app.config["OAUTH2_REFRESH_TOKEN_GENERATOR"] = True
        server = self._server = AuthorizationServer(self.app, lambda id: self.clients.get(id), self._save)
        server.issuer = self
        server.register_grant(grants.CodeGrant, [grants.Pkce()])
        server.register_grant(grants.RefreshGrant)
        server.register_endpoint(grants.Revocation)
        server.register_endpoint(grants.Registration)
        server.register_extension(grants.IssuerParameter(self.origin))
        self.app.get("/.well-known/oauth-authorization-server")(self.metadata)
        self.app.get("/authorize")(self._authorize)
        self.app.post("/token")(self._token)
        self.app.post("/<any(revocation, client_registration):name>")(server.create_endpoint_response)

    def reset(self):
        self.clients, self.codes, self.tokens, self.token_requests = {}, {}, [], []
        self.lifetime, self.registers, self.auth_methods = 3600, True, grants.AUTH_METHODS

    def metadata(self):
        metadata = AuthorizationServerMetadata(
            issuer=self.origin,
            authorization_endpoint=f"{self.origin}/authorize",
            token_endpoint=f"{self.origin}/token",
            revocation_endpoint=f"{self.origin}/revocation",
            response_types_supported=["code"],
            grant_types_supported=["authorization_code", "refresh_token"],
            token_endpoint_auth_methods_supported=self.auth_methods,
            code_challenge_methods_supported=["S256"],
            authorization_response_iss_parameter_supported=True,
        )
        if self.registers:
            metadata["registration_endpoint"] = f"{self.origin}/client_registration"
        metadata.validate()
        return metadata

    def find(self, value):
        return next((token for token in self.tokens if value in (token.access, token.refresh)), None)

    def latest(self, user):
        return [token for token in self.tokens if token.consent.user == user][-1]

    def secrets(self):
        """Returns every value that only the broker may know, by kind."""
        return {
            "access token": [token.access for token in self.tokens],
            "refresh token": [token.refresh for token in self.tokens],
            "verifier": [form["code_verifier"] for form in self.token_requests if "code_verifier" in form],
            "client secret": [client.secret for client in self.clients.values() if client.secret],
        }

    def _authorize(self):
        try:
            grant = self._server.get_consent_grant(end_user=request.headers["x-user"])
        except OAuth2Error as error:
            return self._server.handle_error_response(request, error)
        return self._server.create_authorization_response(grant_user=request.headers["x-user"], grant=grant)

    def _token(self):
        self.token_requests.append(request.form.to_dict())
        return self._server.create_token_response()

    def _save(self, token, request):
        token["expires_in"] = self.lifetime
        expire_time = time.time() + self.lifetime
        self.tokens.append(Token(request.user, token["access_token"], token.get("refresh_token"), expire_time))
