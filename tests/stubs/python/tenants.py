"""A tenant of a test's own, with what its administrator and its gateway do about sources and connections."""

import json
import subprocess
import uuid
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from actions import new_chat
from custody import Client, Config, CustodyError
from custody.credential_broker.v1 import calls_pb2, connections_pb2, credentials_pb2, sources_pb2
from custody.credential_broker.v1.calls_pb2_grpc import CallServiceStub
from custody.credential_broker.v1.connections_pb2_grpc import ConnectionServiceStub
from custody.credential_broker.v1.credentials_pb2_grpc import CredentialServiceStub
from custody.credential_broker.v1.sources_pb2_grpc import SourceServiceStub
from custody.journal.v1.claims_pb2 import ClaimRunRequest
from custody.journal.v1.claims_pb2_grpc import ClaimServiceStub
from custody.journal.v1.runs_pb2 import StartTurnRequest
from custody.journal.v1.runs_pb2_grpc import RunServiceStub

# Nothing connects here: the tests read the redirect and do not follow it.
REDIRECT = "http://127.0.0.1/callback"
READS = ["whoami", "notes/count", "echo", "draw"]
WRITES = ["notes/add", "notes/purge", "fail", "elicit", "sample", "insist"]


def consent(url, user):
    """Visits a consent page as `user`, and returns where the issuer sends the browser."""
    response = httpx2.get(url, headers={"x-user": user}, trust_env=False)
    assert response.is_redirect, (response.status_code, response.text)
    return response.headers["location"]


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def refusal(action, *arguments, **options):
    with pytest.raises(CustodyError) as raised:
        action(*arguments, **options)
    return raised.value


class Tenant:
    def __init__(self, client):
        self.name, self._client, self.operations = f"t-{uuid.uuid4().hex}", client, {}
        subprocess.run(["custody", "tenant", "create", self.name, "--admin", "admin"], check=True)
        self.admin = self.member("admin")

    def member(self, subject):
        return Member(self, subject, self._client.member(self.name, subject))

    def add_shop(self, url):
        [source] = self.admin.run("source", "add", url)
        self.admin.run("source", "approve", source["id"], "--all")
        self.review(source["id"])
        return source["id"]

    def add_notes(self, notes):
        """Adds an MCP server, and approves its tools."""
        source = self.admin.run("source", "add", "--mcp", notes.url)[0]["id"]
        self.admin.connect(source)
        self.admin.run("source", "refresh", source)
        self.admin.run("source", "approve", source, *READS, "--effect", "read")
        self.admin.run("source", "approve", source, *WRITES)
        self.review(source)
        return source

    def review(self, source):
        """Returns a source's operations by name, and notes them in `operations`."""
        request = sources_pb2.ListOperationsRequest(source_id=source)
        found = {each.name: each for each in SourceServiceStub(self.admin.caller).ListOperations(request).operations}
        self.operations |= found
        return found


class Member:
    """A member, who has the same name at the issuer."""

    def __init__(self, tenant, subject, caller):
        self.tenant, self.subject, self.caller = tenant, subject, caller

    def command(self, *arguments):
        return ["custody", "--tenant", self.tenant.name, "--as", self.subject, *arguments]

    def run(self, *arguments, input=""):
        printed = subprocess.check_output(self.command("--json", *arguments), input=input, text=True)
        return [json.loads(line) for line in printed.splitlines()]

    def start(self, source, user=None, **fields):
        """Starts a connection and consents to it. Returns the parameters that the browser brings back."""
        request = connections_pb2.StartConnectionRequest(source_id=source, redirect_uri=REDIRECT, **fields)
        started = ConnectionServiceStub(self.caller).StartConnection(request)
        return query_of(consent(started.authorization_url, user or self.subject))

    def finish(self, answer):
        request = connections_pb2.FinishConnectionRequest(
            state=answer["state"], code={"value": answer["code"]}, issuer=answer["iss"], redirect_uri=REDIRECT
        )
        return ConnectionServiceStub(self.caller).FinishConnection(request).credential

    def connect(self, source, user=None, **fields):
        return self.finish(self.start(source, user, **fields))

    def credentials(self):
        return CredentialServiceStub(self.caller).ListCredentials(credentials_pb2.ListCredentialsRequest()).credentials

    def forget(self, credential):
        request = credentials_pb2.ForgetCredentialRequest(credential_id=credential.id)
        return CredentialServiceStub(self.caller).ForgetCredential(request)

    def receipts(self):
        return CallServiceStub(self.caller).ListReceipts(calls_pb2.ListReceiptsRequest()).receipts

    def reserve(self, name, **fields):
        request = calls_pb2.ReserveCallRequest(operation_id=self.tenant.operations[name].id, **fields)
        return CallServiceStub(self.caller).ReserveCall(request)

    def reply(self, name, arguments=None, **fields):
        """Calls an operation, and returns the reply's status and body."""
        token = self.reserve(name, **fields).token
        request = calls_pb2.InvokeCallRequest(token=token, arguments=json.dumps(arguments or {}))
        replies = [response.reply for response in CallServiceStub(self.caller).InvokeCall(request)]
        return replies[0].status, b"".join(reply.data for reply in replies)

    def result(self, name, arguments=None, **fields):
        """Calls an MCP tool, and returns its `CallToolResult`."""
        status, body = self.reply(name, arguments, **fields)
        assert status == 200, body
        return json.loads(body)

    def call(self, name, arguments=None, **fields):
        result = self.result(name, arguments, **fields)
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    @contextmanager
    def claim(self, *names, credential_id=""):
        """Gives a worker's claim on a run whose grant names these operations."""
        allowances = [
            {
                "resource": {"kind": "RESOURCE_KIND_OPERATION", "id": operation.id},
                "effects": [operation.effect],
                "credential_id": credential_id,
            }
            for operation in map(self.tenant.operations.get, names)
        ]
        turn = StartTurnRequest(conversation_id=new_chat(self.caller), grant={"allowances": allowances})
        run = RunServiceStub(self.caller).StartTurn(turn).run
        with Client(Config.from_env("worker")) as worker:
            request = ClaimRunRequest(tenant=self.tenant.name, run_id=run.id)
            yield worker.claim(self.tenant.name, ClaimServiceStub(worker.workload()).ClaimRun(request).claim.token)
