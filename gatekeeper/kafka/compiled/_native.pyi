"""The compiled transport, whose source is in c/. One thread at a time may use a Client."""

from typing import TypeAlias, final

from gatekeeper.columns.byte_column import Numbers

_Column: TypeAlias = tuple[bytes, Numbers, Numbers]
"""The data, starts and sizes of a ByteColumn."""

def bind(binding_file: str, /) -> None:
    """Finds librdkafka's functions through confluent-kafka's extension, which has loaded it. Raises OSError."""

def adopt(client: object, /) -> Client:
    """The librdkafka handle of the client that this thread has just made, with this file as a plugin.

    Raises OSError where the newest handle is not that client's. The client has to outlive the result's use.
    """

@final
class Client:
    """Once it is released, or its client is destroyed, a call that needs either raises RuntimeError."""

    def forward(self, topic: str, partition: int, /) -> None:
        """From now on, the partition's records and errors come to `consume`."""

    def consume(
        self, timeout_ms: int, most: int, /
    ) -> list[tuple[int, tuple[bytes, bytes, bytes, bytes], bool, int, str, int]]:
        """Each run's partition, the buffers of its Records, and whether any header's name in them is not ASCII.

        Then come the code, text and offset of an error after it, where 0 is none. It waits only for the first record.
        """

    def produce(
        self,
        topic: str,
        partition: int,
        timestamps_ms: Numbers,
        keys: _Column,
        values: _Column,
        header_parts: _Column,
        first_headers: Numbers,
        header_counts: Numbers,
        dropped: tuple[bytes, ...],
        added: tuple[tuple[bytes, _Column | tuple[bytes, Numbers]], ...],
        /,
    ) -> int:
        """Queues the records, as Copies describes them, up to the first that the client refuses. Returns how many."""

    def take_undelivered(self) -> list[tuple[int, str, int, bytes | None, bytes | None]]:
        """The code, topic, partition, key and value of each record that has failed since the last call."""

    def release(self) -> None:
        """Destroys the queue that `consume` reads, with all that is in it."""

    def is_released(self) -> bool: ...
