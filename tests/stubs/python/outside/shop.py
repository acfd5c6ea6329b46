"""An OpenAPI service whose operations have a `/` in their names, as GitHub's do."""

import itertools
import threading

from flask import Response, request

from outside.wsgi import Served

ORDER = {"type": "object", "properties": {"item": {"type": "string"}, "count": {"type": "integer"}}}
SAMPLES = {
    "missing": lambda: Response("No such order.", 404),
    "empty": lambda: Response(status=204),
    "moved": lambda: Response(status=301, headers={"location": "/elsewhere"}),
    "binary": lambda: Response(bytes(range(256)), content_type="application/octet-stream"),
    "latin": lambda: Response("café".encode("latin-1"), content_type="text/plain; charset=iso-8859-1"),
    "long": lambda: Response(itertools.repeat("é" * 1000, 1000), content_type="text/plain"),
    "broken": lambda: Response(iter(["Half of"]), headers={"content-length": "1000", "connection": "close"}),
}


def operation(name, summary, *parameters, **fields):
    parameters = [{"name": each, "in": "query", "schema": {"type": "string"}} for each in parameters]
    responses = {"200": {"description": "Done."}}
    return {"operationId": name, "summary": summary, "parameters": parameters, "responses": responses, **fields}


class Shop(Served):
    """Every order is recorded. One for `crash` is then answered with 502, and one for `hang` not at all.

    The document `?many=N` has N further operations.
    """

    def __init__(self):
        super().__init__()
        self.url = f"{self.origin}/openapi.json"
        self.reset()
        self.app.get("/openapi.json")(self._document)
        self.app.route("/orders", methods=["GET", "POST"])(self._orders)
        self.app.get("/sample", endpoint="sample")(lambda: SAMPLES[request.args["kind"]]())
        self.app.delete("/openapi.json")(self._withdraw)
        self.app.get("/echo", endpoint="echo")(lambda: request.args.to_dict())

    def reset(self):
        self.orders, self.has_document = [], True

    def _document(self):
        body = {"required": True, "content": {"application/json": {"schema": ORDER | {"required": ["item"]}}}}
        paths = {
            "/orders": {
                "get": operation("orders/list", "Lists the orders."),
                "post": operation("orders/create", "Places an order.", requestBody=body),
            },
            "/sample": {"get": operation("samples/get", "Gives a sample reply.", "kind")},
            "/echo": {"get": operation("echo/query", "Repeats its query.", "self", "config", "run_manager")},
        }
        for number in range(request.args.get("many", 0, int)):
            paths[f"/shelves/{number}"] = {"get": operation(f"shelves/{number}", "Shows a shelf.")}
        info = {"title": "Shop", "version": "1"}
        document = {"openapi": "3.1.0", "info": info, "servers": [{"url": self.origin}], "paths": paths}
        return document if self.has_document else Response(status=404)

    def _withdraw(self):
        self.has_document = False
        return ""

    def _orders(self):
        if request.method == "GET":
            return ", ".join(self.orders) or "None."
        self.orders.append(request.json["item"])
        if self.orders[-1] == "hang":
            threading.Event().wait()
        return ("Bad gateway.", 502) if self.orders[-1] == "crash" else (f"Order {len(self.orders)}.", 201)
