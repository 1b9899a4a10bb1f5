"""confluent-kafka's data contract rules, in CEL, which its deserializer runs as it reads."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from confluent_kafka import Message
from confluent_kafka.schema_registry import Rule, RuleKind, RuleMode, RuleSet, Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.rules.cel.cel_executor import CelExecutor
from confluent_kafka.serialization import MessageField, SerializationContext, SerializationError

from benchmarks.loop.job import Job
from benchmarks.loop.peers.batches import forward

BATCH_RECORDS = 100


def conditions(value: str, rules: Mapping[str, Any]) -> Iterator[str]:
    for bound, sign, function in (("min", ">=", "ge"), ("max", "<=", "le")):
        if bound in rules and rules["type"] == "decimal":
            yield f"decimals.{function}(decimal({value}), decimal({rules[bound]}))"
        elif bound in rules:
            yield f"{value} {sign} {float(rules[bound]) if rules['type'] == 'double' else rules[bound]}"
    if "values" in rules:
        yield f"{value} in {json.dumps(rules['values'])}"
    if "pattern" in rules:
        yield f"{value}.matches({json.dumps(rules['pattern'])})"
    if "max_length" in rules:
        yield f"size({value}) <= {rules['max_length']}"


def expression(fields: Mapping[str, Mapping[str, Any]]) -> str:
    """The whole contract as one rule, since the client converts the record again for each rule."""
    parts = []
    for path, rules in fields.items():
        field = f"message.{path.removesuffix('[]')}"
        # CEL walks the keys of a map, and the elements of a list.
        value = {"tags[]": "each", "extras[]": f"{field}[each]"}.get(path, field)
        if not (test := " && ".join(conditions(value, rules))):
            continue
        if path.endswith("[]"):
            test = f"{field}.all(each, {test})"
        parts.append(f"({field} == null || {test})" if rules.get("nullable") else test)
    return " && ".join(parts)


def main() -> None:
    job = Job.given()
    CelExecutor.register()
    registry = SchemaRegistryClient({"url": job.registry_url})
    text = registry.get_latest_version(f"{job.source}-value").schema.schema_str
    rule = Rule(
        "contract", "", RuleKind.CONDITION, RuleMode.READ, "CEL", None, None, expression(job.fields), None, None, False
    )
    # The rules come with the reader's schema, so the registry need not store any.
    deserialize = AvroDeserializer(registry, Schema(text, "AVRO", rule_set=RuleSet(None, [rule])))
    context = SerializationContext(job.source, MessageField.VALUE)

    def is_bad(message: Message) -> bool:
        try:
            deserialize(message.value(), context)
        except SerializationError:
            return True
        return False

    forward(job, BATCH_RECORDS, lambda messages: {row for row, message in enumerate(messages) if is_bad(message)})


if __name__ == "__main__":
    main()
