"""A model provider on loopback, which answers the Responses API and chat completions from a script."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

KEY = "the-providers-own-key"
USAGE = {"input_tokens": 100, "output_tokens": 7, "total_tokens": 107}


def says(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}


def thinks(text="", number=1):
    summary = [{"type": "summary_text", "text": text}] if text else []
    return {"type": "reasoning", "id": f"rs_{number}", "summary": summary, "encrypted_content": f"gAAAAB-_{number}x=="}


def calls(name, **arguments):
    return {"type": "function_call", "call_id": uuid.uuid4().hex, "name": name, "arguments": json.dumps(arguments)}


class Provider(ThreadingHTTPServer):
    """Each request takes the next of `script`: a list of output items, a chat completion's message, or an HTTP status.

    A streamed reply stops after its first word until `go_on` is set.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.go_on = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.go_on.set()
        self.script, self.requests, self.go_on = [], [], threading.Event()

    def __exit__(self, *_):
        self.go_on.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        output = self.server.script.pop(0) if self.headers["authorization"] == f"Bearer {KEY}" else 401
        if isinstance(output, int):
            self.begin(output, "application/json", json.dumps({"error": {"message": "scripted"}}))
            return
        if isinstance(output, dict):
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant"} | output}
            self.begin(200, "application/json", json.dumps({"id": "chat_1", "choices": [choice]}))
            return
        response = {"id": "resp_1", "object": "response", "status": "completed", "output": output, "usage": USAGE}
        if not body.get("stream"):
            self.begin(200, "application/json", json.dumps(response))
            return
        first, *rest = output[0]["content"][0]["text"].split()
        go_on = self.server.go_on
        self.begin(200, "text/event-stream", event("response.output_text.delta", delta=first))
        go_on.wait()
        deltas = "".join(event("response.output_text.delta", delta=word) for word in rest)
        self.wfile.write((deltas + event("response.completed", response=response)).encode())

    def begin(self, status, media_type, text):
        self.send_response(status)
        self.send_header("content-type", media_type)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"
