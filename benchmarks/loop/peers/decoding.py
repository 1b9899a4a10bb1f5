"""Decodes a framed Avro value with fastavro directly, which costs a fraction of what `AvroDeserializer` does."""

import json
import urllib.request
from collections.abc import Callable
from functools import cache
from io import BytesIO
from typing import Any

import fastavro


def decoder(registry_url: str) -> Callable[[bytes], dict[str, Any]]:
    @cache
    def schema_of(frame: bytes) -> Any:
        with urllib.request.urlopen(f"{registry_url}/schemas/ids/{int.from_bytes(frame[1:])}") as answer:
            return fastavro.parse_schema(json.loads(json.load(answer)["schema"]))

    return lambda value: fastavro.schemaless_reader(BytesIO(value[5:]), schema_of(value[:5]))
