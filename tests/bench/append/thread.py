"""One caller's append from Python, beside a step of a LangGraph graph whose one node does nothing, with PostgresSaver.

`TENANT FILE` reads {"database", "environment", "texts", "rounds"}. In each round, each adds the texts to a new chat. It
prints the milliseconds of each append, of each step, and until a lone message could be found.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from custody import Client, Config
from custody.journal.v1.conversations_pb2 import CreateConversationRequest
from custody.journal.v1.conversations_pb2_grpc import ConversationServiceStub
from custody.journal.v1.entries_pb2 import AppendEntriesRequest
from custody.journal.v1.entries_pb2_grpc import EntryServiceStub
from custody.journal.v1.entry_pb2 import MESSAGE_ROLE_USER, Entry, Message
from custody.retrieval.v1.search_pb2 import SEARCH_MODE_VECTOR, SearchRequest, WaitUntilSearchableRequest
from custody.retrieval.v1.search_pb2_grpc import SearchServiceStub
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, MessagesState, StateGraph

LONE_MESSAGES = 20


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def measure(client: Client, tenant: str, saver: PostgresSaver, texts: list[str], rounds: int) -> list[list[float]]:
    member = client.member(tenant, "admin")
    entries, search = EntryServiceStub(member), SearchServiceStub(member)
    graph = StateGraph(MessagesState).add_node("keep", lambda _: None).add_edge(START, "keep").compile(saver)

    def append(chat: str, text: str) -> None:
        message = Message(role=MESSAGE_ROLE_USER, text=text)
        entries.AppendEntries(AppendEntriesRequest(conversation_id=chat, entries=[Entry(message=message)]))

    def step(chat: str, text: str) -> None:
        graph.invoke(MessagesState(messages=[HumanMessage(text)]), {"configurable": {"thread_id": chat}})

    def until_found(chat: str, text: str) -> None:
        append(chat, text)
        request = SearchRequest(conversation_id=chat, query=text, mode=SEARCH_MODE_VECTOR, limit=100)
        deadline = time.monotonic() + 30
        while all(hit.text != text for hit in search.Search(request).hits):
            if time.monotonic() > deadline:
                sys.exit("a message was never found")
            time.sleep(0.01)

    def new_chat() -> str:
        return ConversationServiceStub(member).CreateConversation(CreateConversationRequest()).conversation.id

    appends, steps = [], []
    for _ in range(rounds):
        chat = new_chat()
        appends += [milliseconds(partial(append, chat, text)) for text in texts]
        # LangGraph gets a machine on which nothing is left to index.
        search.WaitUntilSearchable(WaitUntilSearchableRequest(conversation_id=chat))
        steps += [milliseconds(partial(step, chat, text)) for text in texts]
    chat = new_chat()
    return [appends, steps, [milliseconds(partial(until_found, chat, text)) for text in texts[:LONE_MESSAGES]]]


if __name__ == "__main__":
    tenant, path = sys.argv[1:]
    given = json.loads(Path(path).read_text(encoding="utf-8"))
    os.environ.update(given["environment"])
    with Client(Config.from_env()) as client, PostgresSaver.from_conn_string(given["database"]) as saver:
        saver.setup()
        json.dump(measure(client, tenant, saver, given["texts"], given["rounds"]), sys.stdout)
