"""A search of memories from Python: Custody's, and that of mem0 on pgvector with no language model.

`TENANT FILE` reads {"database", "environment", "model", "texts", "queries", "rounds"}. Each stores the texts, and they then
take the queries in turns, at once. It prints the milliseconds of each search, Custody's first.
"""

import json
import os
import sys
from pathlib import Path

from custody import Client, Config
from custody.retrieval.v1.memories_pb2 import BatchSaveMemoriesRequest, SearchMemoriesRequest
from custody.retrieval.v1.memories_pb2_grpc import MemoryServiceStub
from custody.retrieval.v1.memory_pb2 import Memory, MemoryScope
from custody.retrieval.v1.search_pb2 import WaitUntilSearchableRequest
from custody.retrieval.v1.search_pb2_grpc import SearchServiceStub
from embedder import Embedder
from mem0 import Memory as Mem0
from timing import Search, in_turns


def in_mem0(database: str, model: Path, texts: list[str]) -> Search:
    # mem0 builds both clients, and calls neither here.
    unused = {"provider": "openai", "config": {"api_key": "unused", "openai_base_url": "http://127.0.0.1:1"}}
    store = {"provider": "pgvector", "config": {"connection_string": database, "embedding_model_dims": 384}}
    memory = Mem0.from_config({"vector_store": store, "llm": unused, "embedder": unused})
    memory.embedding_model = Embedder(model)
    for text in texts:
        memory.add(text, user_id="owner", infer=False)
    return lambda query: memory.search(query, top_k=10, filters={"user_id": "owner"}, threshold=0.0)["results"]


def in_custody(client: Client, tenant: str, texts: list[str]) -> Search:
    member = client.member(tenant, "admin")
    scope = MemoryScope(own=True)
    stub = MemoryServiceStub(member)
    stub.BatchSaveMemories(BatchSaveMemoriesRequest(scope=scope, memories=[Memory(text=text) for text in texts]))
    SearchServiceStub(member).WaitUntilSearchable(WaitUntilSearchableRequest(memory_scope=scope))
    return lambda query: stub.SearchMemories(SearchMemoriesRequest(scope=scope, query=query, limit=10)).hits


if __name__ == "__main__":
    tenant, path = sys.argv[1:]
    given = json.loads(Path(path).read_text(encoding="utf-8"))
    os.environ.update(given["environment"])
    theirs = in_mem0(given["database"], Path(given["model"]), given["texts"])
    with Client(Config.from_env()) as client:
        searches = [in_custody(client, tenant, given["texts"]), theirs]
        json.dump(in_turns(searches, given["queries"], given["rounds"]), sys.stdout)
