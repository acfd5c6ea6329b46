"""One chat, kept by CustodySaver and by PostgresSaver. In each turn a node answers a question, with no model.

`TENANT FILE` reads {"database", "environment", "prose"}, and prints the figures of both savers, Custody's first.
They take each turn one after the other, so that both meet the same machine.
"""

import json
import os
import random
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import psycopg
from custody import Client, Config
from custody.adapters.langgraph import CustodySaver
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, MessagesState, StateGraph

TURNS, COLD_TURNS = 400, 20
AROUND_300 = slice(280, 320)
QUESTION_WORDS, ANSWER_WORDS = 20, 60
TABLES = [
    ["journal.state_spaces", "journal.state_records"],
    ["checkpoints", "checkpoint_blobs", "checkpoint_writes"],
    ["journal.requests"],
]


def sizes(database: str) -> list[int]:
    """Returns the bytes of each group of tables, with their indexes and TOAST."""
    query = "SELECT sum(pg_total_relation_size(name::regclass))::bigint FROM unnest(%s::text[]) AS name"
    with psycopg.connect(database) as connection:
        return [connection.execute(query, [tables]).fetchall()[0][0] for tables in TABLES]


def turn(graph: Any, number: int, question: str, answer: str) -> float:
    started = time.perf_counter()
    state = graph.invoke(
        {"messages": [HumanMessage(question)]}, {"configurable": {"thread_id": "chat"}}, context=answer
    )
    elapsed = time.perf_counter() - started
    if len(state["messages"]) != 2 * (number + 1):
        sys.exit("the thread lacks some of its messages")
    return elapsed * 1000


def reply(state: MessagesState, runtime: Any) -> dict[str, Any]:
    return {"messages": [AIMessage(runtime.context)]}


def measure(tenant: str, database: str, words: list[str]) -> dict[str, Any]:
    builder = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")
    chance = random.Random(0)

    def both(graphs: list[Any], number: int) -> list[float]:
        texts = [" ".join(chance.choices(words, k=count)) for count in (QUESTION_WORDS, ANSWER_WORDS)]
        return [turn(graph, number, *texts) for graph in graphs]

    with Client(Config.from_env()) as client, PostgresSaver.from_conn_string(database) as peer:
        peer.setup()
        member = client.member(tenant, "admin")
        ours, theirs = builder.compile(CustodySaver(member)), builder.compile(peer)
        before = sizes(database)
        times = [both([ours, theirs], number) for number in range(TURNS)]
        grown = [after - was for after, was in zip(sizes(database), before, strict=True)]
        cold = [both([builder.compile(CustodySaver(member)), theirs], TURNS + more) for more in range(COLD_TURNS)]
    return {
        "step": [median(column) for column in zip(*times[AROUND_300], strict=True)],
        "cold_step": [median(column) for column in zip(*cold, strict=True)],
        "bytes": grown[:2],
        "request_bytes": grown[2],
    }


if __name__ == "__main__":
    tenant, path = sys.argv[1:]
    given = json.loads(Path(path).read_text(encoding="utf-8"))
    os.environ.update(given["environment"])
    prose = " ".join(file.read_text(encoding="utf-8") for file in sorted(Path(given["prose"]).iterdir()))
    json.dump(measure(tenant, given["database"], [word for word in prose.split() if word.isalpha()]), sys.stdout)
