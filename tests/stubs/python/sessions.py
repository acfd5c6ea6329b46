"""What the tests of `JournalSession` share."""

import asyncio
from contextlib import contextmanager

import httpx2
from agents import Agent, OpenAIResponsesModel, RunConfig, Runner, function_tool
from custody import Client, Config
from custody.adapters.agents import JournalSession
from custody.adapters.httpx import BrokerTransport
from custody.journal.v1.claims_pb2 import ClaimRunRequest, CompleteRunRequest
from custody.journal.v1.claims_pb2_grpc import ClaimServiceStub
from custody.journal.v1.entries_pb2 import AppendEntriesRequest
from custody.journal.v1.entries_pb2_grpc import EntryServiceStub
from custody.journal.v1.runs_pb2 import StartTurnRequest
from custody.journal.v1.runs_pb2_grpc import RunServiceStub
from openai import AsyncOpenAI

CALL = {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c1", "output": "sunny"}


@function_tool
def weather(city: str) -> str:
    return f"sunny in {city}"


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def holding(caller, session_id, items, **options):
    session = JournalSession(caller, session_id, **options)
    asyncio.run(session.add_items(items))
    return session


def items_of(caller, session_id):
    """Reads through a new session, which remembers nothing."""
    return asyncio.run(JournalSession(caller, session_id).get_items())


def append(caller, chat, *entries):
    EntryServiceStub(caller).AppendEntries(AppendEntriesRequest(conversation_id=chat, entries=entries))


def run(caller, binding_id, session, question, *, api=OpenAIResponsesModel, name="small", hooks=None, **config):
    http = httpx2.AsyncClient(transport=BrokerTransport(caller, binding_id))
    agent = Agent("assistant", model=api(name, AsyncOpenAI(api_key="unused", http_client=http)), tools=[weather])
    return asyncio.run(Runner.run(agent, question, session=session, hooks=hooks, run_config=RunConfig(**config)))


@contextmanager
def claim_on(member, chat, *, effects=("EFFECT_READ", "EFFECT_WRITE"), library=False):
    allowances = [{"resource": {"kind": "RESOURCE_KIND_CONVERSATION", "id": chat}, "effects": effects}]
    if library:
        allowances.append({"resource": {"kind": "RESOURCE_KIND_LIBRARY"}, "effects": ["EFFECT_WRITE"]})
    turn = RunServiceStub(member).StartTurn(StartTurnRequest(conversation_id=chat, grant={"allowances": allowances}))
    with Client(Config.from_env("worker")) as worker:
        claimed = ClaimServiceStub(worker.workload()).ClaimRun(ClaimRunRequest(tenant="local", run_id=turn.run.id))
        claim = worker.claim("local", claimed.claim.token)
        yield claim
        ClaimServiceStub(claim).CompleteRun(CompleteRunRequest())
