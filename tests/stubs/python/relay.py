"""A relay on loopback to one service, which can lose its answers."""

import contextlib
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), Handler)
        target = urlsplit(url)
        self.target, self.url = (target.hostname, target.port), f"https://{target.hostname}:{self.server_address[1]}"
        self.clients, self.muted = [], []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def mute(self):
        """The present connections carry no more answers."""
        self.muted = list(self.clients)

    def cut(self):
        for client in self.muted:
            client.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.clients.append(self.request)
        with socket.create_connection(self.server.target) as service:
            threading.Thread(target=self.copy, args=(service, self.request), daemon=True).start()
            self.copy(self.request, service)
            with contextlib.suppress(OSError):
                service.shutdown(socket.SHUT_RDWR)

    def copy(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if sink not in self.server.muted:
                    sink.sendall(data)
