import uuid

import pytest
from actions import allow
from custody import Client, Config
from custody.credential_broker.v1.bindings_pb2 import Binding, PutBindingRequest
from custody.credential_broker.v1.bindings_pb2_grpc import BindingServiceStub
from custody.credential_broker.v1.secret_pb2 import Secret, SecretText
from outside import Outside
from provider import KEY, Provider
from tenants import Tenant


@pytest.fixture(scope="session")
def client():
    with Client(Config.from_env()) as client:
        yield client


@pytest.fixture(scope="session")
def operator():
    with Client(Config.from_env("operator")) as client:
        yield client.workload()


@pytest.fixture
def subject():
    return str(uuid.uuid4())


@pytest.fixture
def member(client, subject):
    return client.member("local", subject)


@pytest.fixture(scope="session")
def allowed_provider():
    with Provider() as provider:
        allow(provider.origin)
        yield provider


@pytest.fixture
def provider(allowed_provider):
    allowed_provider.reset()
    return allowed_provider


@pytest.fixture
def binding_id(operator, provider):
    request = PutBindingRequest(
        tenant="local",
        binding=Binding(name="scripted", destination=provider.origin, paths=["/v1"]),
        secret=Secret(bearer=SecretText(value=KEY)),
    )
    return BindingServiceStub(operator).PutBinding(request).binding.id


@pytest.fixture(scope="session")
def running_outside():
    with Outside() as outside:
        yield outside


@pytest.fixture(scope="module")
def allowed_outside(running_outside):
    """The tutorial's test replaces the allowed origins, so each module allows these again."""
    allow(*running_outside.origins)
    return running_outside


@pytest.fixture
def outside(allowed_outside):
    allowed_outside.reset()
    return allowed_outside


@pytest.fixture
def tenant(client):
    return Tenant(client)
