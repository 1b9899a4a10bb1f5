"""Finding the record that a broker means when it refuses a request, and the others that it would refuse alike."""

from collections.abc import Iterable, Sequence

from confluent_kafka import KafkaError, Message

from gatekeeper.kafka.output import Output

TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
REFUSALS = (*TOO_LARGE, KafkaError.INVALID_RECORD, KafkaError.INVALID_TIMESTAMP, KafkaError.INVALID_MSG)
_GROUPS = 128
"""Two rounds of this many requests narrow down the largest batch, well within a transaction's timeout."""


class Refused(Exception):
    """The topic, as it is set up, will not take this record. Nothing of its batch was committed."""

    def __init__(self, output: Output, error: KafkaError) -> None:
        super().__init__(error.str())
        self.output = output
        self.too_large = error.code() in TOO_LARGE
        self.for_timestamp = error.code() == KafkaError.INVALID_TIMESTAMP
        """The source took this timestamp, so the topic's limit is at fault, and the record is not."""
        self._code = error.code()

    def applies_to(self, key: bytes | None) -> bool:
        """Whether the same topic must refuse this record too. Finding each one costs a transaction or two."""
        # A compacted topic takes no record without a key.
        return self._code == KafkaError.INVALID_RECORD and self.output.key is None and key is None


def suspects_among(outputs: Sequence[Output], in_flight: range, refused: Iterable[Message]) -> list[int]:
    """The places of the outputs that a refused request held. A delivery report names them only by content."""
    contents = {(each.topic(), each.partition(), each.key() or None, each.value() or None) for each in refused}
    sent = ((index, outputs[index]) for index in in_flight) if contents else ()
    return [index for index, o in sent if (o.topic, o.partition, o.key or None, o.value or None) in contents]


def breaks_between(suspects: Sequence[int]) -> set[int]:
    """Before which outputs to wait for delivery, so that the next refusal falls on fewer of the suspects."""
    return {*suspects[:: -(len(suspects) // -_GROUPS)], suspects[-1] + 1}
