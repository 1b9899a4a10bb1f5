"""Plays four events on a live topic, handles them with the real commands, and prints how each ended.

Run it with `make bench-events`. It exits 1 unless each ends within its bounds. It needs Java.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.events.desk import Desk
from benchmarks.events.outcomes import MOST_GOOD_HELD_SHARE, Report
from benchmarks.events.story import CALM_RECORDS, Story, learn_contract
from benchmarks.events.traffic import PARTITIONS, PRODUCERS, SCHEMA, TOPIC, Traffic, order_lines
from gatekeeper.demo.registry import LoopbackRegistry
from tests.servers.kafka import KafkaServer

_SEGMENT = "mexicana"
"""It has 3% of the lines."""


def play(story: Story, desk: Desk, sales: Sequence[int], report: Report) -> None:
    troubled = [story.calm()]
    report.outcomes.append(first := story.cents("One producer sends cents", "producer", PRODUCERS[2]))
    report.outcomes.append(story.cents("One pizza is priced in cents", "name", _SEGMENT))
    for percent in sales:
        report.outcomes.append(story.sale(percent))
        troubled.append(story.calm())
    learned, diff = story.update()
    troubled.append(story.calm())
    report.outcomes.append(again := story.cents("The producer again, after `--update`", "producer", PRODUCERS[2]))
    story.close_shop()
    audit = desk.command("audit", desk.contract)

    left_out = ", ".join(f"{count:,} `{why}`" for why, count in learned["left_out"].items())
    (review,) = diff["contracts"]
    changes = "".join(f"\n  - {each['level']}: {each['text']}" for each in review["changes"])
    report.notes += [
        f"`learn --update` left out {left_out}, and listed {len(learned['loosened'])} loosened limits.",
        f"`diff` asks for a {review['needs']} version:{changes}",
        f"Of {CALM_RECORDS:,} good records at the start, after each sale and after the update, "
        f"{', '.join(map(str, troubled))} were held or marked.",
        f"`audit` has {len(audit['findings'])} findings in {audit['records']:,} records.",
    ]
    report.bounds |= {
        "no more than 1% more leak after the update": again.leaked - first.leaked <= 0.01 * again.faulty,
        "`diff` calls no loosened limit a patch": not learned["loosened"] or review["needs"] != "patch",
        "good records flow between the events": max(troubled) <= MOST_GOOD_HELD_SHARE * CALM_RECORDS,
        "`audit` accounts for every record": audit["exit"] == 0,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=300, help="records a second (default: 300)")
    parser.add_argument(
        "--sales", type=int, nargs="+", default=[40, 30], metavar="PERCENT", help="how far prices fall (default: 40 30)"
    )
    parser.add_argument("--seed", type=int, default=1, help="decides which producer sends an order")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for the contract and the logs")
    options, report = parser.parse_args(), Report()
    if not 10 <= options.rate <= 1000 or not all(0 < percent < 100 for percent in options.sales):
        parser.error("--rate is from 10 to 1000, and --sales from 1 to 99")
    try:
        lines = order_lines(options.seed)
    except FileNotFoundError as error:
        parser.error(f"GATEKEEPER_TEST_DATA must name a folder with data/pizza_orders.csv.gz: {error}")
    if options.keep:
        options.keep.mkdir(parents=True)

    with tempfile.TemporaryDirectory() as temporary, KafkaServer() as kafka, LoopbackRegistry() as registry:
        desk = Desk(kafka.bootstrap, registry.url, options.keep or Path(temporary))
        kafka.create_topic(TOPIC, PARTITIONS)
        schema_id = registry.register(f"{TOPIC}-value", json.dumps(SCHEMA)).id
        traffic = Traffic(kafka.bootstrap, schema_id, lines, options.rate)
        traffic.send_history()
        learn_contract(desk, options.rate)
        with desk.start_gate() as gate:
            story = Story(desk, traffic, gate.wait_ready())
            story.close_shop()
            traffic.start()
            try:
                play(story, desk, options.sales, report)
            finally:
                traffic.stop()
                (desk.folder / "gate.log").write_text(gate.output)
    print("\n".join(report.lines()))
    return 1 if report.misses() else 0


if __name__ == "__main__":
    sys.exit(main())
