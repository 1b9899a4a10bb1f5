"""The JSON Schema of a contract's file, for editors: pydantic's own, of the models that `lint` checks against."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from gatekeeper.contract.document import Document, ShortSection


def json_schema() -> JsonSchemaValue:
    """It never refuses the usual spelling of a valid contract. What depends on a field's type is left to `lint`."""
    schema = Document.model_json_schema(ref_template="#/definitions/{model}", schema_generator=_AsWritten)
    definitions = schema.pop("$defs")
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **schema,
        "title": "Gatekeeper contract",
        "anyOf": [{"required": ["fields"]}, {"required": ["records"]}],
        "definitions": definitions,
    }


class _AsWritten(GenerateJsonSchema):
    """The loader takes every scalar as text, but to an editor's parser `1.0` is a number and `20%` is text."""

    def str_schema(self, schema: object) -> JsonSchemaValue:
        return {"type": ["string", "number", "boolean"]}

    def bool_schema(self, schema: object) -> JsonSchemaValue:
        return {"enum": [True, False, "yes", "no", "on", "off"]}

    def int_schema(self, schema: object) -> JsonSchemaValue:
        return {"type": ["integer", "string"], "pattern": r"^\d[\d_]*$"}

    def float_schema(self, schema: object) -> JsonSchemaValue:
        return {"type": ["number", "string", "boolean"], "pattern": r"^([\d.]+([eE][+-]?\d+)? ?%?|none|off)$"}

    def date_schema(self, schema: object) -> JsonSchemaValue:
        return {"type": "string", "pattern": r"^\d{4}-?\d\d-?\d\d$"}

    def timedelta_schema(self, schema: object) -> JsonSchemaValue:
        return {"anyOf": [{"type": "string", "pattern": r"^(\d+(\.\d+)?\s*[A-Za-z]+\s*)+$"}, {"const": 0}]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        whole: JsonSchemaValue = super().model_schema(schema) | {"patternProperties": {"^x-": {}}}
        if issubclass(section := schema["cls"], ShortSection):
            return {"anyOf": [whole, whole["properties"][section.short_for]]}
        return whole

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """An editor would offer a default as pydantic spells it, such as PT1S, which no contract may say."""
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
