"""mem0 on pgvector, with Custody's model file on one thread, and no language model.

Reads {"database", "model", "texts"} from a file. `add FILE` stores the texts, and `search FILE` searches for each.
Both print the milliseconds that each text took.
"""

import json
import sys
import time
from pathlib import Path

import numpy
import onnxruntime
from mem0 import Memory
from tokenizers import Tokenizer


class Embedder:
    def __init__(self, folder: Path) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(folder / "model.onnx", options)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(256)

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        tokens = self.tokenizer.encode(text)
        rows = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        states = self.session.run(None, {name: numpy.array([row], numpy.int64) for name, row in rows.items()})[0]
        pooled = states[0].mean(axis=0)
        return (pooled / numpy.linalg.norm(pooled)).tolist()


def open_memory(database: str, model: Path) -> Memory:
    # mem0 builds both clients, and calls neither here.
    unused = {"provider": "openai", "config": {"api_key": "unused", "openai_base_url": "http://127.0.0.1:1"}}
    store = {"provider": "pgvector", "config": {"connection_string": database, "embedding_model_dims": 384}}
    memory = Memory.from_config({"vector_store": store, "llm": unused, "embedder": unused})
    memory.embedding_model = Embedder(model)
    return memory


def milliseconds(memory: Memory, task: str, text: str) -> float:
    started = time.perf_counter()
    if task == "add":
        memory.add(text, user_id="owner", infer=False)
    elif not memory.search(text, top_k=10, filters={"user_id": "owner"}, threshold=0.0)["results"]:
        sys.exit("a search found nothing")
    return (time.perf_counter() - started) * 1000


if __name__ == "__main__":
    task, path = sys.argv[1:]
    given = json.loads(Path(path).read_text(encoding="utf-8"))
    memory = open_memory(given["database"], Path(given["model"]))
    json.dump([milliseconds(memory, task, text) for text in given["texts"]], sys.stdout)
