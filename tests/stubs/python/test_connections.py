"""Members connect their accounts to an MCP server, through an issuer made with Authlib."""

import itertools
import re
import secrets
import socket
import subprocess

import httpx2
import pytest
from actions import eventually
from leaks import Tap, found_in, found_in_fleet
from outside.records import Client
from tenants import REDIRECT, consent, query_of, refusal


@pytest.fixture
def issuer(outside):
    return outside.issuer


@pytest.fixture
def notes(outside):
    return outside.notes["stateless-json"]


@pytest.fixture
def source(tenant, notes):
    return tenant.add_notes(notes)


@pytest.fixture
def kim(tenant):
    return tenant.member("kim")


@pytest.mark.parametrize("kind", ["stateless-json", "sessions-events"])
def test_a_member_connects_outlives_a_token_and_disconnects_and_no_secret_leaves_the_broker(
    outside, issuer, tenant, kim, kind
):
    issuer.auth_methods = ["client_secret_basic"]
    tenant.admin.caller, kim.caller = taps = Tap(tenant.admin.caller), Tap(kim.caller)
    source = tenant.add_notes(outside.notes[kind])
    needed = refusal(kim.call, "whoami")
    assert (needed.reason, needed.metadata["source_id"]) == ("CONNECTION_NEEDED", source)

    issuer.lifetime = 2
    connection = kim.connect(source)
    assert kim.call("echo") == "You sent [REDACTED:secret]."
    for _ in range(2):
        old = issuer.latest("kim")
        eventually(old.is_expired)
        assert kim.call("echo") == "You sent [REDACTED:secret]."
        assert old.is_rotated
    assert kim.call("whoami") == "kim"

    assert not issuer.latest("kim").is_revoked()
    assert kim.forget(connection).revoked
    assert issuer.latest("kim").is_revoked()
    assert refusal(kim.call, "whoami").reason == "CONNECTION_NEEDED"
    assert tenant.admin.call("whoami") == "admin"

    assert all(issuer.secrets().values())
    hidden = list(itertools.chain(*issuer.secrets().values()))
    [client_id] = issuer.clients
    told = b"".join(tap.seen for tap in taps) + str(tenant.admin.run("application", "list")).encode()
    assert found_in(told, [client_id, "You sent", *hidden]) == {client_id, "You sent"}
    assert found_in_fleet([client_id, *hidden, *issuer.codes]) == {(client_id, "postgres")}


def test_a_state_works_once(issuer, source, kim):
    answer = kim.start(source)
    connection = kim.finish(answer)
    exchanges = len(issuer.token_requests)

    assert refusal(kim.finish, answer).reason == "CONSENT_INVALID"

    assert len(issuer.token_requests) == exchanges
    assert ([each.id for each in kim.credentials()], kim.call("whoami")) == ([connection.id], "kim")


def test_another_members_state_is_refused_and_not_used_up(issuer, tenant, source, kim):
    lee, answer = tenant.member("lee"), kim.start(source)

    assert refusal(lee.finish, answer).reason == "CONSENT_INVALID"

    assert not issuer.codes[answer["code"]].is_used
    assert not lee.credentials()
    kim.finish(answer)
    assert kim.call("whoami") == "kim"


@pytest.mark.parametrize("named", ["{}/other", "{}/", ""], ids=["another", "nearly the same", "none"])
def test_a_mixed_up_issuer_is_refused_before_the_code_is_sent(issuer, source, kim, named):
    answer, exchanges = kim.start(source), len(issuer.token_requests)

    assert refusal(kim.finish, answer | {"iss": named.format(issuer.origin)}).reason == "ISSUER_MISMATCH"

    assert refusal(kim.finish, answer).reason == "CONSENT_INVALID"
    assert len(issuer.token_requests) == exchanges
    assert not kim.credentials()


def test_a_code_from_another_consent_is_refused(tenant, source, kim):
    stolen = tenant.member("lee").start(source)["code"]
    assert refusal(kim.finish, kim.start(source) | {"code": stolen}).reason == "CONSENT_INVALID"
    assert not kim.credentials()


def test_a_missing_scope_is_named_and_connecting_again_keeps_the_id(source, kim):
    connection = kim.connect(source)

    needed = refusal(kim.call, "notes/purge")

    details, scopes = needed.metadata, needed.metadata["scopes"].split()
    assert (needed.reason, details["source_id"], details["credential_id"]) == (
        "CONNECTION_NEEDED",
        source,
        connection.id,
    )
    assert "purge" in scopes
    renewed = kim.connect(source, scopes=scopes, credential_id=details["credential_id"])
    assert (renewed.id, set(renewed.scopes)) == (connection.id, {"notes", "purge"})
    assert kim.call("notes/purge") == "Purged."


def test_a_token_that_ends_early_is_replaced_and_only_a_read_is_sent_again(issuer, notes, source, kim):
    kim.connect(source)
    issuer.latest("kim").expire_time = 0
    assert kim.call("whoami") == "kim"

    issuer.latest("kim").expire_time = 0
    assert "did not run" in kim.result("notes/add", {"text": "refused"})["content"][0]["text"]
    kim.call("notes/add", {"text": "next"})
    assert notes.added == ["next"]


def test_a_grant_that_is_revoked_at_the_issuer_needs_a_new_connection(issuer, source, kim):
    connection = kim.connect(source)
    assert kim.call("whoami") == "kim"
    issuer.latest("kim").consent.is_revoked = True
    before = len(issuer.token_requests)

    for _ in range(3):
        needed = refusal(kim.call, "whoami")
        assert needed.reason == "CREDENTIAL_NEEDED"
        assert (needed.metadata["source_id"], needed.metadata["credential_id"]) == (source, connection.id)

    assert len(issuer.token_requests) == before + 1
    assert [each.lapsed for each in kim.credentials()] == [True]
    assert kim.connect(source).id == connection.id
    assert kim.call("whoami") == "kim"


def test_a_registered_applications_secret_is_rotated_and_members_stay_connected(issuer, notes, tenant, kim):
    old_secret, new_secret = secrets.token_hex(), secrets.token_hex()
    client = issuer.clients["custody-notes"] = Client("custody-notes", old_secret, [REDIRECT])
    issuer.registers = False
    first = tenant.admin.run("source", "add", "--mcp", notes.url)[0]["id"]
    assert refusal(tenant.admin.start, first).reason == "APPLICATION_NEEDED"
    tenant.admin.run("source", "delete", first)

    options = ["--client-id", client.id, "--issuer", issuer.origin, notes.origin]
    [application] = tenant.admin.run("application", "add", *options, input=old_secret)
    issuer.lifetime = 1
    assert kim.connect(tenant.add_notes(notes)).application_id == application["id"]
    assert kim.call("whoami") == "kim"

    client.secret = new_secret
    eventually(issuer.latest("kim").is_expired)
    assert refusal(kim.call, "whoami").reason == "APPLICATION_NEEDED"
    issuer.lifetime = 3600
    tenant.admin.run("application", "rotate", application["id"], input=new_secret)

    assert kim.call("whoami") == "kim"
    assert found_in_fleet([client.id, old_secret, new_secret]) == {(client.id, "postgres")}


def connect_in_terminal(member, source, user, *options):
    """Runs `custody credential connect` with a browser's help. Returns its output and the consent page's parameters."""
    command = member.command("credential", "connect", source, *options)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[0] for line in process.stderr if (found := re.search(r"http\S+/authorize\S+", line)))
            assert httpx2.get(consent(url, user), trust_env=False).status_code == 200
            printed, errors = process.communicate()
        finally:
            process.kill()
    assert process.returncode == 0, errors
    return printed.strip(), query_of(url)


def test_the_command_connects_from_a_terminal(issuer, source, kim):
    with socket.create_server(("127.0.0.1", 0)) as free:
        redirect = f"http://127.0.0.1:{free.getsockname()[1]}/callback"

    first, _ = connect_in_terminal(kim, source, "kim", "--redirect", redirect)
    assert kim.call("whoami") == "kim"
    renewed, asked = connect_in_terminal(kim, source, "kim", "--redirect", redirect, "--scope", "purge")
    assert (renewed, asked["redirect_uri"]) == (first, redirect)
    assert kim.call("notes/purge") == "Purged."
    second, _ = connect_in_terminal(kim, source, "kim-at-work", "--redirect", redirect, "--another")

    assert [kim.call("whoami", credential_id=each) for each in (first, second)] == ["kim", "kim-at-work"]
