"""A hybrid search of some of many documents, from Python: Custody's, and that of qdrant-edge.

`TENANT FILE` reads {"environment", "model", "texts", "queries", "rounds"}. Custody already has the texts, and its member
"reader" may read those at even places. Qdrant is given those ids as a filter, and as the corpus of its IDF. The model runs
on the query for both. It prints the milliseconds of each search: Custody's, Qdrant's with UUIDs as the ids, which is what
the documents have, and Qdrant's with small numbers in their place.
"""

import json
import os
import sys
import tempfile
import uuid
from collections.abc import Sequence, Sized
from pathlib import Path

import qdrant_edge as qdrant
from custody import Client, Config
from custody.retrieval.v1.search_pb2 import SearchRequest
from custody.retrieval.v1.search_pb2_grpc import SearchServiceStub
from embedder import Embedder
from timing import Search, in_turns

Embedded = tuple[str, list[float]]
CANDIDATES = 100


def in_qdrant(folder: Path, embedder: Embedder, ids: Sequence[int | str], texts: list[Embedded]) -> Search:
    config = qdrant.EdgeConfig(
        vectors={"meaning": qdrant.EdgeVectorParams(size=384, distance=qdrant.Distance.Cosine)},
        sparse_vectors={"words": qdrant.EdgeSparseVectorParams(modifier=qdrant.Modifier.Idf)},
    )
    folder.mkdir()
    shard = qdrant.EdgeShard.create(str(folder), config)
    bm25 = qdrant.Bm25()
    points = [
        qdrant.Point(point, {"meaning": vector, "words": bm25.embed_document(text)}, {"text": text})
        for point, (text, vector) in zip(ids, texts, strict=True)
    ]
    shard.update(qdrant.UpdateOperation.upsert_points(points))
    shard.optimize()
    readable_ids = set(ids[::2])

    def search(query: str) -> Sized:
        readable = qdrant.Filter(must=[qdrant.HasIdCondition(readable_ids)])
        by_meaning = qdrant.Query.Nearest(embedder.embed(query), using="meaning")
        by_words = qdrant.Query.Nearest(bm25.embed_query(query), using="words")
        own_idf = qdrant.SearchParams(idf=qdrant.IdfParams(corpus=readable))
        halves = [
            qdrant.Prefetch(CANDIDATES, by_meaning, filter=readable),
            qdrant.Prefetch(CANDIDATES, by_words, filter=readable, params=own_idf),
        ]
        return shard.query(qdrant.QueryRequest(10, query=qdrant.Fusion.Rrf(60), prefetches=halves, with_payload=True))

    return search


if __name__ == "__main__":
    tenant, path = sys.argv[1:]
    given = json.loads(Path(path).read_text(encoding="utf-8"))
    os.environ.update(given["environment"])
    embedder = Embedder(Path(given["model"]))
    texts = [(text, embedder.embed(text)) for text in given["texts"]]
    with tempfile.TemporaryDirectory() as folder, Client(Config.from_env()) as client:
        stub = SearchServiceStub(client.member(tenant, "reader"))
        searches: list[Search] = [
            lambda query: stub.Search(SearchRequest(query=query, limit=10)).hits,
            in_qdrant(Path(folder, "uuids"), embedder, [str(uuid.uuid4()) for _ in texts], texts),
            in_qdrant(Path(folder, "numbers"), embedder, range(len(texts)), texts),
        ]
        json.dump(in_turns(searches, given["queries"], given["rounds"]), sys.stdout)
