"""Custody's own model file, run for a peer as Custody runs it: on one thread, a text at a time."""

from pathlib import Path

import numpy
import onnxruntime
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
