"""One self-contained file about a quarantine, to send to the producer."""

from collections.abc import Callable

from gatekeeper.console.evidence.reading import Evidence
from gatekeeper.console.rendering import render
from gatekeeper.quarantine.entries import EVERYTHING
from gatekeeper.quarantine.inspect.history import decisions_about
from gatekeeper.quarantine.inspect.summary import Problem, Summary
from gatekeeper.state.decisions import Decision

DETAILED_INCIDENTS, DETAILED_OTHERS = 20, 10
"""How many problems get a section of their own in a report. Its overview lists them all."""


def report_page(summary: Summary, evidence: Callable[[Problem], Evidence], now_ms: int) -> str:
    detailed = [*summary.incidents[:DETAILED_INCIDENTS], *summary.others[:DETAILED_OTHERS]]
    links = {problem.slug: f"#{problem.slug}" for problem in detailed}
    sections = [(problem, evidence(problem)) for problem in detailed]
    return render(
        "report", summary=summary, sections=sections, links=links, decisions=_decisions(summary), as_of_ms=now_ms
    )


def _decisions(summary: Summary) -> list[Decision]:
    """The reader of a report on one incident is not told what was decided, and noted, about another."""
    selection = summary.selection
    if selection == EVERYTHING:
        return [*summary.decisions]
    incidents = selection.incidents or {problem.incident for problem in summary.incidents}
    chosen = [(each.incident, each) for each in selection.episodes]
    subjects = [*chosen, *((each, None) for each in incidents if each not in dict(chosen))]
    own = {each.id for subject in subjects for each in decisions_about(summary.decisions, *subject)}
    return [each for each in summary.decisions if each.id in own]
