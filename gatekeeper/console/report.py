"""One self-contained HTML file about a quarantine, to send to the producer."""

import time

from gatekeeper.console.evidence import Investigator
from gatekeeper.console.rendering import report_page
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.quarantine.inspect.summary import Summary


def report_html(reader: LogReader, registry: Registry, summary: Summary) -> str:
    return report_page(summary, Investigator(reader, registry, summary).evidence, round(time.time() * 1000))
