"""`gatekeeper accept`, with a gate that keeps running."""

from tests.support.on_call import ask, failing, judge, redrive, say
from tests.support.stream import LEVEL_RULES, offsets, readings

DRIFTING = """
window: {size: 40, max_wait: 100ms}
fields:
  id: {type: long}
  level: {type: double, unit: rupees, drift: {mode: fixed}}
"""
RISE = 2.9


def prices(windows, factor=1.0):
    return [factor * (100 + number * 7 % 40) for number in range(40 * windows)]


class Shop:
    """Sends prices to a running gate, and says how many of them it quarantined."""

    def __init__(self, stream):
        self.stream, self.sent = stream.create(DRIFTING), 0
        self.gate = stream.start()

    def send(self, levels, **options):
        before = self.gate.wait_ready().metric("records_total", verdict="quarantined")
        self.sent += len(self.stream.send(readings(levels, self.sent), **options))
        self.stream.await_verdicts(self.gate, self.sent)
        return self.gate.metric("records_total", verdict="quarantined") - before

    @property
    def incident(self):
        return [line for line in self.gate.logs("incident_opened") if line["action"] == "quarantine"][-1]["incident"]


def test_a_running_gate_adopts_a_price_rise_and_goes_back_on_undo(stream):
    shop = Shop(stream)
    assert shop.send(prices(3) + prices(3, RISE)) == 120
    assert failing(redrive(stream, exit_code=1)) == {"drift": 120}

    done = ask(stream, "accept", shop.incident, "--note", "new tariff")

    assert (done["pending"], done["release"]["released"]) == ([], 120)
    shop.gate.wait_for(lambda: shop.gate.metric("open_incidents") == 0)
    assert shop.gate.logs("change_accepted")[0]["note"] == "new tariff"
    assert shop.send(prices(3, RISE)) == 0
    assert sorted(offsets(stream.validated())) == list(range(360))
    assert "was accepted before" in say(stream, "accept", shop.incident)

    assert "old baseline again" in say(stream, "accept", shop.incident, "--undo")

    assert shop.send(prices(2, RISE)) == 80
    assert shop.send(prices(1)) == 0
    assert "is not open" in say(stream, "accept", shop.incident, exit_code=2)


def test_a_planned_event_passes_and_then_the_old_baseline_is_back(stream):
    """No gate runs during the event, so the one that follows has to go by when each record was sent."""
    stream.create(DRIFTING)
    stream.send(readings(prices(3)))
    judge(stream)

    done = ask(stream, "accept", "--field", "level", "--for", "1s")

    until_ms = done["until_ms"]
    assert done["pending"] == [0]
    stream.send(readings(prices(3, RISE)), timestamp=until_ms - 1)
    stream.send(readings(prices(2, RISE) + prices(1)), timestamp=until_ms)
    judge(stream)

    assert offsets(stream.quarantined()) == list(range(240, 320))


def test_a_change_of_unit_takes_force_and_an_earlier_opening_stays_held(stream):
    shop = Shop(stream)
    assert shop.send(prices(3) + prices(1, 100) + prices(3) + prices(2, 100)) == 120

    refusal = say(stream, "accept", shop.incident, exit_code=2)
    done = ask(stream, "accept", shop.incident, "--force")

    assert "is a change of unit: level looks like paise (×100)" in refusal
    assert done["release"]["redriven"]["offsets"] == [{"partition": 0, "first": 280, "last": 359}]
    assert failing(redrive(stream, exit_code=1)) == {"drift": 40}


def test_a_stated_rule_is_changed_in_the_contract_and_mistakes_are_explained(stream):
    stream.create(LEVEL_RULES + "window: {size: 40}")
    stream.send(readings([150] * 40))
    judge(stream)
    [incident] = ask(stream, "quarantine summary", exit_code=1)["incidents"]
    line = stream.contract.read_text().splitlines().index("  level: {type: double, min: 0, max: 100}") + 1
    mistakes = {
        (incident["id"], "--force"): f"change `min` or `max` of level at {stream.contract}:{line}.",
        ("00000000",): f"its open incidents are {incident['id']}",
        (): "nothing to accept is named",
        ("--field", "levl"): "did you mean level?",
        ("--field", "level", "--for", "4d"): "level has no drift checks",
        ("--field", "level", "--for", "soon"): "is not a duration",
        ("--field", "level", "--for", "4d", "--undo"): "do not go together",
    }

    for flags, expected in mistakes.items():
        assert expected in say(stream, "accept", *flags, exit_code=2)
