import pickle

import pytest
from actions import entries, new_chat, say
from custody import Client, Config
from custody.credential_broker.v1.bindings_pb2 import PutBindingRequest
from custody.credential_broker.v1.calls_pb2 import ReserveCallResponse
from custody.journal.v1.claims_pb2 import ClaimRunRequest
from custody.journal.v1.claims_pb2_grpc import ClaimServiceStub
from custody.journal.v1.runs_pb2 import StartTurnRequest
from custody.journal.v1.runs_pb2_grpc import RunServiceStub


def assert_sealed(secret, *holders):
    for holder in holders:
        assert secret not in f"{holder} {holder!r} {[holder]}"
        with pytest.raises(TypeError, match="pickle"):
            pickle.dumps(holder)


def test_a_claims_token_works_and_neither_prints_nor_pickles(member):
    chat, worker = new_chat(member), Client(Config.from_env("worker"))
    allowance = {"resource": {"kind": "RESOURCE_KIND_CONVERSATION", "id": chat}, "effects": ["EFFECT_WRITE"]}
    run = (
        RunServiceStub(member).StartTurn(StartTurnRequest(conversation_id=chat, grant={"allowances": [allowance]})).run
    )
    claimed = ClaimServiceStub(worker.workload()).ClaimRun(ClaimRunRequest(tenant="local", run_id=run.id))
    token = claimed.claim.token
    caller = worker.claim("local", token)

    say(caller, chat, "from the worker")

    assert [entry.run_id for entry in entries(member, chat)] == [run.id]
    assert token.value.startswith("custody_claim_")
    assert_sealed(token.value, token, claimed.claim, claimed, caller, vars(caller))
    assert run.id in str(claimed)


def test_reservations_and_secrets_are_sealed_and_other_messages_are_not():
    reserved = ReserveCallResponse(token={"value": "hush"})
    put = PutBindingRequest(binding={"name": "model"}, secret={"oauth": {"refresh_token": {"value": "hush"}}})
    assert_sealed("hush", reserved, reserved.token, put, put.secret, put.secret.oauth.refresh_token)
    assert pickle.loads(pickle.dumps(put.binding)).name == "model"
