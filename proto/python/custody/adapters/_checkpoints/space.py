"""Calls to one thread's space."""

from collections.abc import Iterator, Sequence

from custody.journal.v1 import state_pb2 as pb
from custody.journal.v1.state_pb2_grpc import StateServiceStub

MOST_KEYS = 1000
_MOST_BYTES = 4 << 20


class Changed(Exception):
    """Something was removed from the thread between two calls, so the work must start again."""


class Space:
    def __init__(self, stub: StateServiceStub, conversation_id: str, name: str) -> None:
        self._stub = stub
        self.address = pb.StateSpace(conversation_id=conversation_id, name=name)

    def pages(self, request: pb.ReadStateRequest) -> Iterator[pb.ReadStateResponse]:
        request.space.CopyFrom(self.address)
        request.page_size = request.page_size or MOST_KEYS
        while True:
            page = self._stub.ReadState(request)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def write(self, puts: Sequence[pb.StatePut], basis: str, delete: Sequence[str] = ()) -> pb.WriteStateResponse:
        return self._stub.WriteState(
            pb.WriteStateRequest(space=self.address, puts=puts, delete_keys=delete, basis=basis)
        )

    def delete(self) -> None:
        self._stub.DeleteStateSpace(pb.DeleteStateSpaceRequest(space=self.address))


def batches(puts: Sequence[pb.StatePut]) -> Iterator[list[pb.StatePut]]:
    """Divides puts among requests, in order, and leaves room in each for one more."""
    batch: list[pb.StatePut] = []
    size = 0
    for put in puts:
        if batch and (len(batch) == MOST_KEYS - 1 or size + put.ByteSize() > _MOST_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(put)
        size += put.ByteSize()
    if batch:
        yield batch
