"""Which records a plan settles and how: as a digest to seal it with, and as a list to hold its run to."""

import hashlib
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence

from gatekeeper.quarantine.actions.seal import DIGEST_BYTES, PlanChanged
from gatekeeper.state.ledger import Ledger, Outcome


class PlannedFates:
    def __init__(self, *, keep: bool) -> None:
        """With `keep` it remembers each record that is settled, in 16 bytes. Otherwise it has only the digest."""
        self._keep = keep
        self._hashes: defaultdict[tuple[int, str], hashlib.blake2b] = defaultdict(
            lambda: hashlib.blake2b(digest_size=DIGEST_BYTES)
        )
        self._offsets: defaultdict[tuple[int, Outcome], array[int]] = defaultdict(lambda: array("q"))
        self._value_hashes: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))
        """Of the fixed records, in the order of their offsets."""

    def add(self, partition: int, outcome: Outcome | None, offsets: Iterable[int], values: Sequence[str] = ()) -> None:
        """In ascending order, in chunks of any size. None is for records that stay. Fixed ones have `values`."""
        if not (own := array("q", offsets)):
            return
        self._hashes[partition, outcome or "stays"].update(own)
        if values:
            self._hashes[partition, "values"].update("".join(values).encode(errors="surrogatepass"))
        if self._keep and outcome:
            self._offsets[partition, outcome].extend(own)
            self._value_hashes[partition].extend(map(hash, values))

    @property
    def digests(self) -> list[tuple[int, str, str]]:
        return sorted((partition, what, own.hexdigest()) for (partition, what), own in self._hashes.items())

    @property
    def settled(self) -> int:
        return sum(map(len, self._offsets.values()))

    def has(self, partition: int, outcome: Outcome, offset: int, values: str = "") -> bool:
        offsets = self._offsets.get((partition, outcome), ())
        at = bisect_left(offsets, offset)
        if at == len(offsets) or offsets[at] != offset:
            return False
        return outcome is not Outcome.FIXED or self._value_hashes[partition][at] == hash(values)

    def left(self, ledger: Ledger, run: str, *, dismissed: bool = False) -> dict[int, "array[int]"]:
        """By partition, the offsets that the run has still to settle. Raises PlanChanged if another has settled any.

        With `dismissed`, such records count as waiting.
        """
        left: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))
        for (partition, _), offsets in sorted(self._offsets.items()):
            for offset in offsets:
                done = ledger.entry(partition, offset)
                if done is None or (dismissed and done.outcome is Outcome.DISMISSED):
                    left[partition].append(offset)
                elif done.run != run:
                    raise PlanChanged.after(hint="someone else has dealt with some of its records; make a new plan")
        return dict(left)
