"""The reading that `repair` and `escaped` share: from an episode's name to the records in and around it."""

from collections.abc import Mapping

from gatekeeper.contract.model import Contract
from gatekeeper.kafka.connection import Connection
from gatekeeper.quarantine.actions.redrive.examining import Examiner
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.repair.held import EpisodeRecords, QuarantineMap
from gatekeeper.quarantine.actions.repair.surroundings import ENOUGH_TRUSTED, EpisodeScene, SceneReader
from gatekeeper.quarantine.actions.seal import Horizon, up_to
from gatekeeper.quarantine.entries import open_reader, stored_spans
from gatekeeper.quarantine.episode_names import WholeEpisode, require_named
from gatekeeper.state.ledger import Ledger


class Inquiry:
    """It writes nothing, to Kafka or to the registry."""

    def __init__(
        self,
        connection: Connection,
        contract: Contract,
        group: str,
        horizon: Horizon | None = None,
        ledger: Ledger | None = None,
        *,
        spans: Mapping[int, range] | None = None,
    ) -> None:
        """Without a `ledger` to go by, it reads the whole of it. `spans` limit what it reads of the quarantine."""
        self.contract, self.group = contract, group
        self.examiner = Examiner(connection, contract, group, RedriveRequest(), may_register=False)
        self.reader = open_reader(connection, group)
        try:
            held = up_to(stored_spans(self.reader, self.examiner.topics), horizon.quarantine if horizon else None)
            passed = up_to(self.reader.stored(self.examiner.topics.validated), horizon.validated if horizon else None)
            self.horizon = Horizon.of(held, passed)
            self.ledger = ledger or Ledger.load(self.reader, self.examiner.topics)
            self.quarantine = QuarantineMap(self.reader, contract, group, held if spans is None else spans, self.ledger)
        except BaseException:
            self.close()
            raise
        self._scenes = SceneReader(self.reader, self.examiner, self.quarantine, passed)

    def close(self) -> None:
        self.reader.close()

    def episodes(self, name: str) -> list[WholeEpisode]:
        """The earliest first. Raises UnusableInput if there is none."""
        return require_named(name, self.quarantine.episodes)

    def scene(self, records: EpisodeRecords, *, for_escapes: bool = False) -> EpisodeScene:
        """A plan needs partitions that the episode did not reach only to tell who sent what, or for want of data."""
        scene = self._scenes.read(records, marks=for_escapes)
        if for_escapes or records.episode.subset or scene.trusted < ENOUGH_TRUSTED:
            self._scenes.widen(scene)
        return scene
