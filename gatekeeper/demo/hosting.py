"""The console of a demo that is kept running."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from gatekeeper.console.commands import connection_words
from gatekeeper.console.startup import ConsoleSettings, RunningConsole, serving_console
from gatekeeper.demo.stage import Stage
from gatekeeper.errors import EnvironmentFailure, UnusableInput
from gatekeeper.monitoring.logs import Logger


@contextmanager
def demo_console(stage: Stage, log: Logger, say: Callable[[str], None]) -> Iterator[RunningConsole]:
    """On loopback, at the usual port if that is free. It has actions unless their extra is missing."""
    connection = stage.connection
    words = connection_words(connection.kafka["bootstrap.servers"], connection.registry["url"])
    settings = ConsoleSettings(connection_words=words, describe=False, gate_is_up=stage.gate_is_up)

    def announce(link: str) -> None:
        say(f"That link is used up. For another browser:\n   {link}")

    with ExitStack() as stack:

        def serve(chosen: ConsoleSettings) -> RunningConsole:
            try:
                return stack.enter_context(serving_console(connection, [stage.contract], chosen, log, announce))
            except EnvironmentFailure:
                if not chosen.port:
                    raise
                return serve(replace(chosen, port=0))

        try:
            console = serve(replace(settings, actions=True))
        except UnusableInput as missing:
            say(f"The console is read-only: {missing.plain}.")
            console = serve(settings)
        yield console
