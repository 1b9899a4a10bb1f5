"""Who reads a field, by the contract's consumers and reader schemas."""

from gatekeeper.console.evidence.consumers import readership
from gatekeeper.contract.loader import load_contract
from tests.support.judging import record, write_contract

TEXT = """
consumers:
  - {team: maps, fields: [city]}
  - {team: pricing, fields: [fare.amount]}
  - {team: billing, fields: [fare]}
  - {team: warehouse}
reader_schemas: [atlas.avsc, model.avsc, {subject: app-value}]
fields: {city: string, fare.amount: long}
"""


def test_those_that_read_the_field_or_what_holds_it_come_first(tmp_path):
    readers = {"atlas": record(city="string"), "model": record(fare=record("Fare", amount="double"))}
    contract = load_contract(write_contract(tmp_path, TEXT, **readers))

    found = readership(contract, ["fare.amount"], contract.readers)

    teams = [(each.consumer.team, bool(each.reads)) for each in found.teams]
    assert teams == [("pricing", True), ("billing", True), ("warehouse", True), ("maps", False)]
    assert [(each.label, each.reads) for each in found.schemas] == [
        ("model.avsc", [("fare.amount", "double")]),
        ("atlas.avsc", []),
        ("app-value version latest", None),
    ]
