"""One self-contained HTML file about a quarantine, to send to the producer."""

import time

from gatekeeper.quarantine.pages.evidence import Investigator
from gatekeeper.quarantine.pages.rendering import report_page
from gatekeeper.quarantine.summary import Summary
from gatekeeper.stream.log_reader import LogReader
from gatekeeper.stream.registry import Registry


def report_html(reader: LogReader, registry: Registry, summary: Summary) -> str:
    return report_page(summary, Investigator(reader, registry, summary).evidence, round(time.time() * 1000))
