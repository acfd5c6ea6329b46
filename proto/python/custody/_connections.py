"""The mutual TLS channels that a client's callers share."""

import asyncio
import contextlib
import threading
from urllib.parse import urlsplit

import grpc
import grpc.aio

from custody._config import Config, Service

_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", 64 << 20),
    # A channel fails its calls at once until it next tries to connect, by default up to two minutes later.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.dns_min_time_between_resolutions_ms", 500),
    # Pings are how a quiet stream learns that its replica is gone.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
)


class Connections:
    """One blocking channel to each service, and one more for each event loop. Each connects when first used."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._targets = {service: _target(url) for service, url in config.urls.items()}
        self._lock = threading.Lock()
        self._pems = self._read()
        self._blocking: dict[Service, grpc.Channel] = {}
        self._looped: dict[tuple[Service, asyncio.AbstractEventLoop], grpc.aio.Channel] = {}
        self._closed = False

    def blocking(self, service: Service) -> grpc.Channel:
        with self._lock:
            if service not in self._blocking:
                self._blocking[service] = grpc.secure_channel(self._targets[service], self._credentials(), _OPTIONS)
            return self._blocking[service]

    def looped(self, service: Service) -> grpc.aio.Channel:
        key = (service, asyncio.get_running_loop())
        with self._lock:
            if key not in self._looped:
                self._looped = {old: channel for old, channel in self._looped.items() if not old[1].is_closed()}
                self._looped[key] = grpc.aio.secure_channel(self._targets[service], self._credentials(), _OPTIONS)
            return self._looped[key]

    def renew(self) -> None:
        """If the certificates have changed, later calls get new channels. Calls under way keep theirs."""
        with self._lock, contextlib.suppress(OSError):
            if (pems := self._read()) != self._pems:
                self._pems, self._blocking, self._looped = pems, {}, {}

    def close(self) -> None:
        with self._lock:
            for channel in self._blocking.values():
                channel.close()
            # An asyncio channel closes itself when its last call lets go of it.
            self._closed, self._blocking, self._looped = True, {}, {}

    def _read(self) -> tuple[bytes, bytes, bytes]:
        return self._config.ca.read_bytes(), self._config.key.read_bytes(), self._config.certificate.read_bytes()

    def _credentials(self) -> grpc.ChannelCredentials:
        if self._closed:
            raise ValueError("the client is closed")
        return grpc.ssl_channel_credentials(*self._pems)


def _target(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "https" or not parts.hostname:
        raise ValueError(f"{url!r} is not an https:// URL")
    return f"dns:///{parts.netloc}"
