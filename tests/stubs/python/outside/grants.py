"""Authlib's grants and endpoints, over the records of the `Issuer` that is their server's `issuer`."""

from authlib.oauth2 import OAuth2Error, rfc7009, rfc7591, rfc7636, rfc9207
from authlib.oauth2.rfc6749 import grants

from outside.records import Client, Code, Consent

AUTH_METHODS = ["client_secret_basic", "client_secret_post", "none"]


def check_resource(request, resources):
    """RFC 8707, which Authlib leaves to its user."""
    if request.payload.data.get("resource") not in resources:
        raise OAuth2Error(error="invalid_target", status_code=400)


class CodeGrant(grants.AuthorizationCodeGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS

    def save_authorization_code(self, code, request):
        asked, issuer = request.payload.data, self.server.issuer
        check_resource(request, issuer.resources)
        consent = Consent(request.user, request.client.id, asked.get("scope", ""), asked["resource"])
        challenge = asked["code_challenge"], asked["code_challenge_method"]
        issuer.codes[code] = Code(consent, asked["redirect_uri"], *challenge)

    def query_authorization_code(self, code, client):
        found = self.server.issuer.codes.get(code)
        if found and not found.is_used and found.consent.client_id == client.id:
            check_resource(self.request, [found.consent.resource])
            return found

    def delete_authorization_code(self, authorization_code):
        authorization_code.is_used = True

    def authenticate_user(self, authorization_code):
        return authorization_code.consent


class RefreshGrant(grants.RefreshTokenGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS
    INCLUDE_NEW_REFRESH_TOKEN = True

    def authenticate_refresh_token(self, refresh_token):
        token = self.server.issuer.find(refresh_token)
        if token is None or token.refresh != refresh_token:
            return None
        # A refresh token that is used twice ends the whole grant, as RFC 9700 advises.
        token.consent.is_revoked |= token.is_rotated
        check_resource(self.request, [token.consent.resource])
        return None if token.is_revoked() else token

    def authenticate_user(self, refresh_token):
        return refresh_token.consent

    def revoke_old_credential(self, refresh_token):
        refresh_token.is_rotated = True


class Pkce(rfc7636.CodeChallenge):
    SUPPORTED_CODE_CHALLENGE_METHOD = ("S256",)

    def is_code_challenge_required(self, request):
        return True


class IssuerParameter(rfc9207.IssuerParameter):
    def __init__(self, origin):
        self.origin = origin

    def get_issuer(self):
        return self.origin


class Revocation(rfc7009.RevocationEndpoint):
    def query_token(self, token_string, token_type_hint):
        return self.server.issuer.find(token_string)

    def revoke_token(self, token, request):
        """Revoking an access token leaves its refresh token working."""
        token.expire_time = 0
        token.consent.is_revoked |= request.form["token"] == token.refresh


class Registration(rfc7591.ClientRegistrationEndpoint):
    def authenticate_token(self, request):
        return self.server.issuer.registers

    def get_server_metadata(self):
        return self.server.issuer.metadata()

    def save_client(self, client_info, client_metadata, request):
        client = Client(
            client_info["client_id"],
            client_info.get("client_secret"),
            client_metadata["redirect_uris"],
            client_metadata.get("token_endpoint_auth_method", "client_secret_basic"),
            client_metadata.get("grant_types", ["authorization_code"]),
        )
        self.server.issuer.clients[client.id] = client
        return client
