"""A fleet's addresses, and the certificate to present to it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, get_args

Service = Literal["journal", "retrieval", "sandbox_snapshot", "credential_broker", "audit"]
"""A service, spelled as in its proto package."""

SERVICES: tuple[Service, ...] = get_args(Service)


@dataclass(frozen=True)
class Config:
    """Each service's `https://` URL, and the PEM files of the fleet's CA and of this workload's identity."""

    urls: Mapping[Service, str]
    ca: Path
    certificate: Path
    key: Path

    @classmethod
    def from_env(cls, role: Literal["gateway", "worker", "operator"] = "gateway") -> Self:
        """Reads the variables that `custody env` prints."""
        identity = "CUSTODY" if role == "gateway" else f"CUSTODY_{role.upper()}"
        return cls(
            urls={service: _variable(f"CUSTODY_{service.upper()}_URL") for service in SERVICES},
            ca=Path(_variable("CUSTODY_CA")),
            certificate=Path(_variable(f"{identity}_CERT")),
            key=Path(_variable(f"{identity}_KEY")),
        )


def _variable(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise ValueError(f"{name} is not set; `custody env` prints the variables for a local fleet")
