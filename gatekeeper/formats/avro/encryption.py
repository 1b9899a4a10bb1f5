"""What a schema's ENCRYPT rules turn into ciphertext before it reaches the topic, where no rule can judge it."""

from collections.abc import Iterator, Sequence

from gatekeeper.formats.avro.schema import Collection, Record, Scalar, Schema, Sealed, Union
from gatekeeper.formats.avro.shape import types_at


def is_encrypted(schema: Schema, path: Sequence[str]) -> bool:
    """Whether the path can lead to ciphertext. The array or record that holds some is still as it was sent."""
    return isinstance(schema, Sealed) or any(
        isinstance(one, Scalar) and one.encrypted for one in types_at(schema, path)
    )


def encrypted_fields(schema: Schema) -> list[str]:
    """Each as its record's full name and its own, which is how tags name them. `$` stands for the whole value."""
    if isinstance(schema, Sealed):
        return ["$"]
    names, seen = [], set()
    records = [one for one in _innermost(schema) if isinstance(one, Record)]
    for record in records:
        if record not in seen:
            seen.add(record)
            for field in record.fields.values():
                held = list(_innermost(field.schema))
                records += [one for one in held if isinstance(one, Record)]
                if any(isinstance(one, Scalar) and one.encrypted for one in held):
                    names.append(f"{record.name}.{field.name}")
    return names


def _innermost(schema: Schema) -> Iterator[Schema]:
    if isinstance(schema, Union | Collection):
        for part in schema.branches if isinstance(schema, Union) else (schema.items,):
            yield from _innermost(part)
    else:
        yield schema
