"""An episode is called settled only where it held records, and all of them have been dealt with."""

import pytest

from gatekeeper.console.standing import standing_of_episode
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.judge.state import Cause
from gatekeeper.judge.verdicts import Ending
from gatekeeper.quarantine.episode_names import WholeEpisode
from gatekeeper.state.episodes import Episode, EpisodeEnd

HOLD, MARK, CLOSED = Action.QUARANTINE, Action.MARK, EpisodeEnd(Ending.RECOVERED)


@pytest.mark.parametrize(
    ("parts", "waiting", "expired", "has_state", "word"),
    [
        ([(HOLD, None)], 0, 0, True, "open"),
        ([(HOLD, CLOSED)], 1, 1, True, "records wait"),
        ([(HOLD, CLOSED), (MARK, None)], 1, 0, True, "records wait"),
        ([(HOLD, CLOSED), (MARK, None)], 0, 0, True, "warning"),
        ([(HOLD, CLOSED)], 0, 1, True, "expired"),
        ([(HOLD, CLOSED)], 0, 0, False, "unknown"),
        ([(MARK, CLOSED)], 0, 0, True, "forwarded"),
        ([(Action.WARN, CLOSED)], 0, 0, True, "forwarded"),
        ([(HOLD, CLOSED)], 0, 0, True, "settled"),
    ],
)
def test_only_a_settled_episode_may_be_green(parts, waiting, expired, has_state, word):
    own = [Episode(0, "0a0b0c0d", 0, 9, Cause(Reason.DRIFT, "fare"), action, 0, end=end) for action, end in parts]

    standing = standing_of_episode(WholeEpisode("name", tuple(own), waiting), expired, has_state=has_state)

    assert (standing.word, standing.tone == "closed") == (word, word == "settled")
