"""Which of a quarantined record's headers is believed."""

from gatekeeper.findings.stored import fitted_header, header_form
from gatekeeper.quarantine.entries import by_guesses
from tests.support.scenes import entry, entry_with_headers

OF_RECORD = b'{"kind":"not_allowed","reason":"not_allowed","field":"note","figures":{"value":"%b"}}'
OF_WINDOW = b'{"kind":"stuck","reason":"stuck","field":"level","incident":"0a0b0c0d","since_offset":200}'


def test_a_records_own_text_cannot_pose_as_the_start_of_an_incident():
    whole = header_form([OF_RECORD % b"sold (since offset 7)"])

    found = entry(300, detail="note is 'sold (since offset 7)'", finding=whole.decode())

    assert found.incident_start is None


def test_the_start_of_an_incident_is_known_when_its_finding_had_no_room():
    cut = fitted_header(header_form([OF_RECORD % (b"x" * 1450), OF_RECORD % (b"y" * 1400), OF_WINDOW]))

    found = entry(300, detail="note is 'x'; level is stuck (since offset 200)", finding=cut.decode())

    assert b"since_offset" not in cut
    assert found.incident_start == 200


def test_a_finding_that_came_with_the_records_does_not_join_those_with_different_guesses():
    stale = "gatekeeper.finding", header_form([OF_WINDOW])
    released = [entry(at, detail=f"level is 1; it looks like {unit}") for at, unit in enumerate(["feet", "miles"])]

    entries = [entry_with_headers([stale, *each.headers.items()]) for each in released]

    assert [len(group) for group in by_guesses(entries)] == [1, 1]
