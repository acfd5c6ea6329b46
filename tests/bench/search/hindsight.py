"""Hindsight as a library, with Custody's model file on one thread, no language model and no reranker.

`TASK FILE` reads {"database", "model", "texts", "queries", "rounds"}, and ignores TASK. It stores the texts in one
bank, searches by meaning and by words for each query in each round, and prints the milliseconds of each search.
"""

import json
import os
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from statistics import mean
from typing import Any

os.environ.update(
    HINDSIGHT_API_DATABASE_SCHEMA="hindsight",
    HINDSIGHT_API_LLM_PROVIDER="none",
    HINDSIGHT_API_RERANKER_PROVIDER="rrf",
    HINDSIGHT_API_ENABLE_RERANKING="false",
    # Custody's search has neither of these two steps.
    HINDSIGHT_API_ENABLE_GRAPH_RETRIEVAL="false",
    HINDSIGHT_API_ENABLE_TEMPORAL_RETRIEVAL="false",
    # Saves round trips that only a pooler needs.
    HINDSIGHT_API_DB_SESSION_SETUP_ON_ACQUIRE="false",
    # No telemetry, and no downloads.
    HINDSIGHT_API_OTEL_TRACES_ENABLED="false",
    OTEL_SDK_DISABLED="true",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    HF_HUB_OFFLINE="1",
    ORT_DISABLE_TELEMETRY="1",
)

import asyncpg
import uvloop
from embedder import Embedder
from hindsight_api import Embeddings, MemoryEngine, RequestContext
from hindsight_api.engine.memory_engine import Budget
from hindsight_api.engine.task_backend import SyncTaskBackend
from hindsight_api.engine.token_encoding import count_tokens

BANK = "owner"


class SameModel(Embeddings):
    provider_name = "onnx"
    dimension = 384

    def __init__(self, folder: Path) -> None:
        self.embedder = Embedder(folder)

    async def initialize(self) -> None:
        pass

    async def encode(self, texts: list[str]) -> list[list[float]]:
        return [self.embedder.embed(text) for text in texts]


async def measure(given: dict[str, Any]) -> list[float]:
    texts, caller, times = given["texts"], RequestContext(), []
    engine = MemoryEngine(given["database"], embeddings=SameModel(Path(given["model"])), task_backend=SyncTaskBackend())
    await engine.initialize()
    try:
        stored = await engine.retain_batch_async(BANK, [{"content": text} for text in texts], request_context=caller)
        # Hindsight drops a text without words, such as ";)".
        if not 0.99 * len(texts) <= sum(map(len, stored)) <= len(texts):
            sys.exit("the texts did not become one memory each")
        # Its search by words reads the statistics that autovacuum would soon gather.
        database = await asyncpg.connect(given["database"])
        await database.execute("ANALYZE hindsight.memory_units")
        await database.close()
        # A recall is limited by tokens, not by a number of results.
        ten_texts = round(10 * mean(map(count_tokens, texts)))
        empty = 0
        for query in given["queries"] * given["rounds"]:
            started = time.perf_counter()
            found = await engine.recall_async(
                BANK, query, budget=Budget.LOW, max_tokens=ten_texts, fact_type=["world"], request_context=caller
            )
            times.append((time.perf_counter() - started) * 1000)
            # It finds nothing if its best text is alone over the limit.
            empty += not found.results
        if empty > len(times) / 20:
            sys.exit("too many searches found nothing")
    finally:
        await engine.close()
    return times


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        times = uvloop.run(measure(json.loads(Path(sys.argv[2]).read_text(encoding="utf-8"))))
    json.dump(times, sys.stdout)
