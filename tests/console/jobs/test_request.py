"""A form's texts and the action that they stand for, and what may be shown of them."""

from dataclasses import replace
from datetime import timedelta

import pytest

from gatekeeper.console.jobs.discretion import Discretion
from gatekeeper.console.jobs.request import ActionKind, ActionRequest
from gatekeeper.contract.loader import load_contract
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.reasons import Reason
from gatekeeper.quarantine.actions.accept import Accept
from gatekeeper.quarantine.actions.dismiss import Dismiss
from gatekeeper.quarantine.actions.redrive.action import Redrive
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.repair.action import RepairIncident
from gatekeeper.quarantine.actions.repair.fixes import Fix
from gatekeeper.quarantine.actions.resume import Resume
from gatekeeper.quarantine.entries import Selection
from tests.support.judging import write_contract

RULES = """
producer: {header: x-host}
fields:
  fare: {type: long}
  city: {type: string}
  rider.phone: {type: string, sensitive: true}
"""
NARROW = Selection(
    1,
    2000,
    frozenset({Reason.DRIFT}),
    frozenset({"fare"}),
    frozenset({"0a1b2c3d"}),
    frozenset({b"", b" a ", b"\xff"}),
    frozenset({0, 3}),
    0,
    None,
    frozenset({7}),
    frozenset({("x-host", b"")}),
)


@pytest.fixture(scope="module")
def contract(tmp_path_factory):
    return load_contract(write_contract(tmp_path_factory.mktemp("request"), RULES))


def typed(kind, **texts):
    return ActionRequest.typed(
        ActionKind(kind), {name: own if isinstance(own, list) else [own] for name, own in texts.items()}
    )


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (RepairIncident, ["0a1b2c3d.00ff00"]),
        (Redrive, [RedriveRequest()]),
        (
            Redrive,
            [RedriveRequest(NARROW, "fare > 1", (Fix("fare", "1"), Fix("city", "''")), frozenset("h"), True, True)],
        ),
        (Dismiss, [NARROW]),
        (Accept, ["0a1b2c3d", "fare", timedelta(hours=36), False, True]),
        (Accept, [None, "fare", None, True]),
        (Resume, [0]),
        (Resume, []),
    ],
)
def test_an_action_is_the_same_after_its_way_through_a_form(contract, kind, arguments):
    action, sent = kind(contract, "g", *arguments, note="a placeholder"), {}
    for name, text in ActionRequest.of(action).pairs:
        sent.setdefault(name, []).append(text)

    again = typed(sent.pop("kind")[0], **sent).checked(contract, "g").action(contract, "g")

    assert replace(again, note=action.note) == action


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        (typed("dismiss", incidnet="0a1b2c3d"), "dismiss takes no incidnet"),
        (typed("dismiss", where="fare > 1"), "dismiss takes no where"),
        (typed("release", fix="fare = 1"), "release takes no fix"),
        (typed("release", force="no"), "force is a switch"),
        (typed("release", offsets=["1", "2"]), "takes only one offsets"),
        (typed("fix", fix=" \r\n"), "no fix is given"),
        (typed("fix", fix="fair = 1"), "not a field of the contract"),
        (typed("repair"), "no incident is named"),
        (typed("repair", incident=["0a1b2c3d", "0a1b2c3e"]), "takes only one incident"),
        (typed("accept", field="fare", **{"for": "400d"}), "not between 1s and 366d"),
        (typed("resume", partition="-1"), "not a partition's number"),
    ],
)
def test_a_request_that_could_do_other_than_was_meant_is_refused(contract, asked, complaint):
    with pytest.raises(UnusableInput, match=complaint):
        asked.checked(contract, "g")


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        ("fix", "fare = round(fare / 100) /* for 555 */", "fare = round(fare / 100)"),
        ("fix", "rider.phone = '555'", "rider.phone = '<masked>'"),
        ("fix", "city = replace(unlisted, '555', 'it''s')", "city = replace(unlisted, '<masked>', '<masked>')"),
        ("where", "city = 'Tura' and header('x-host') = 'pod-2'", "city = 'Tura' and header('x-host') = 'pod-2'"),
        ("where", '"rider.phone" in (555, 5.5e5)', '"rider.phone" in (<masked>, <masked>)'),
        ("where", "header('caller') = '555'", "header('<masked>') = '<masked>'"),
        ("key", "555", "<masked>"),
        ("header", "caller=555", "caller=<masked>"),
        ("header", "x-host=pod-2", "x-host=pod-2"),
    ],
)
def test_only_what_could_be_a_sensitive_value_is_masked(contract, name, text, shown):
    assert Discretion(contract).shown(typed("fix", **{name: text})).texts == {name: (shown,)}
