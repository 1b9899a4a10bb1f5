"""The validated topic's subject has its source's mode, order and context, and a refusal is never the last word."""

import pytest

from gatekeeper.contract.loader import load_contract
from gatekeeper.gate.compiled_contract import CompiledContract
from gatekeeper.kafka.registry.mirror import SubjectMirror
from gatekeeper.quarantine.actions.repair.target_schemas import RepairRegistry
from tests.servers.registry_profiles import CONFLUENT, CONFLUENT_7, PROFILES, ImitatedRegistry
from tests.support.encryption import encrypting
from tests.support.judging import record, write_contract
from tests.support.registries import Log, client_of, connection_to, forward, poll_until

SOURCE, MIRROR = "orders-value", "orders.validated-value"
GROWING = [record(**dict.fromkeys("abc"[:count], "int")) for count in (1, 2, 3)]
"""Each can be read by those before it, and cannot read them."""


@pytest.fixture(params=PROFILES, ids=lambda profile: profile.name)
def server(request):
    with ImitatedRegistry(request.param) as running:
        yield running


@pytest.fixture
def contract(tmp_path):
    return load_contract(write_contract(tmp_path, "topic: orders\nfields: {a: int}"))


@pytest.fixture
def mirroring(server, contract):
    client, log = client_of(server), Log()
    CompiledContract(contract, client)
    yield SubjectMirror(client, log.logger), client, log
    client.close()


def versions(server, schemas, mode="FORWARD", subject=SOURCE):
    server.modes[subject] = mode
    return [server.register(subject, schema).id for schema in schemas]


def writes(method, _):
    return method != "GET"


def test_the_order_and_mode_are_the_sources_whichever_version_comes_first(server, mirroring):
    mirror, client, log = mirroring
    ids = versions(server, GROWING)

    forward(mirror, client, ids[1])
    poll_until(mirror, lambda: ids[1] in server.ids_under(MIRROR))
    assert server.ids_under(MIRROR) == ids[:2]
    forward(mirror, client, ids[2], ids[0])
    poll_until(mirror, lambda: ids[2] in server.ids_under(MIRROR))

    assert (server.ids_under(MIRROR), server.modes[MIRROR], mirror.unregistered) == (ids, "FORWARD", 0)
    assert log.lines("schema_not_registered") == log.lines("mirror_mode_not_set") == []


def test_a_version_that_the_contract_stops_is_left_out_unless_the_mode_needs_it_as_a_step(server, mirroring):
    mirror, client, _ = mirroring
    shapes = [record(z="int"), record(), record(a="int", b="int"), record(), record(a="int", b="string")]
    for place, shape in enumerate(shapes):
        shape["doc"] = str(place)
        shape["fields"] = [field | {"default": "" if field["type"] == "string" else 0} for field in shape["fields"]]
    ids = versions(server, shapes, "BACKWARD")

    forward(mirror, client, ids[4])
    poll_until(mirror, lambda: ids[4] in server.ids_under(MIRROR))

    assert server.ids_under(MIRROR) == ids[2:]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("server", "status"), [*((each, 409) for each in PROFILES), (CONFLUENT, 403), (CONFLUENT, 503)], indirect=["server"]
)
def test_a_refusal_is_counted_told_once_and_retried_on_a_quiet_topic(server, mirroring, status):
    mirror, client, log = mirroring
    ids = versions(server, GROWING[:2])
    server.fail(status, only=writes)

    forward(mirror, client, *reversed(ids))
    poll_until(mirror, lambda: sum(writes(*request) for request in server.requests) > 6 and mirror.unregistered == 2)
    server.heal()
    poll_until(mirror, lambda: mirror.unregistered == 0)

    assert server.ids_under(MIRROR) == ids
    assert len(log.lines("schema_not_registered")) == len(log.lines("schema_registered")) == 2


def test_a_schema_that_someone_else_has_registered_needs_no_right_to_write(server, mirroring):
    mirror, client, log = mirroring
    (schema_id,) = versions(server, GROWING[:1])
    server.register(MIRROR, GROWING[0])
    server.fail(403, only=lambda method, path: method == "PUT" or (method == "POST" and path.endswith("/versions")))

    forward(mirror, client, schema_id)
    poll_until(mirror, lambda: log.lines("mirror_mode_not_set"))

    assert (mirror.unregistered, log.lines("schema_not_registered")) == (0, [])


@pytest.mark.parametrize("server", [CONFLUENT, CONFLUENT_7], ids=lambda profile: profile.name, indirect=True)
def test_a_schema_keeps_its_context_and_its_rules_and_so_its_id(server, mirroring):
    mirror, client, _ = mirroring
    server.register("decoy", record("Decoy"))
    server.modes[":.eu:"] = "FORWARD"
    schema_id = server.register(f":.eu:{SOURCE}", GROWING[0], ruleSet=encrypting("PII")).id

    forward(mirror, client, schema_id)
    poll_until(mirror, lambda: server.ids_under(f":.eu:{MIRROR}"))

    assert (server.ids_under(f":.eu:{MIRROR}"), server.ids_under(MIRROR)) == ([schema_id], [])


@pytest.mark.parametrize("server", [CONFLUENT, CONFLUENT_7], ids=lambda profile: profile.name, indirect=True)
def test_a_redrive_mirrors_and_repairs_in_the_topics_context(server, tmp_path):
    rules = "topic: orders\nfields: {a: int}\nreader_schemas: [{subject: model}]"
    server.register("model", GROWING[2] | {"doc": "the model's own"})
    ids = versions(server, GROWING, subject=f":.eu:{SOURCE}")
    server.register(f":.eu:{MIRROR}", GROWING[0])
    contract = load_contract(write_contract(tmp_path, rules))
    client = RepairRegistry(connection_to(server), contract, may_register=True)

    client.mirror.register_if_mirrored(ids[2])
    (schema, no_id, label), *others = client.choices()
    repaired_id = client.id_of_reader(schema, label)

    assert (no_id, [schema_id for _, schema_id, _ in others]) == (None, ids[::-1])
    assert server.ids_under(f":.eu:{MIRROR}") == [*ids, repaired_id]
