"""A JSON Schema of the contract's file, for editors. It is drawn from the model that `lint` checks against."""

from datetime import date, timedelta
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from gatekeeper.contract import document
from gatekeeper.contract.drift_section import Drift, Levels

Json = dict[str, Any]

# The loader takes every scalar as text, so it accepts what an editor's parser sees as a number or a boolean.
_TEXT: Json = {"type": ["string", "number", "boolean"]}
_PLAIN: dict[Any, Json] = {
    str: _TEXT,
    bool: {"enum": [True, False, "yes", "no", "on", "off"]},
    int: {"type": ["integer", "string"], "pattern": r"^\d[\d_]*$"},
    float: {"type": ["number", "string", "boolean"], "pattern": r"^([\d.]+([eE][+-]?\d+)? ?%?|none|off)$"},
    date: {"type": "string", "pattern": r"^\d{4}-?\d\d-?\d\d$"},
    timedelta: {"anyOf": [{"type": "string", "pattern": r"^(\d+(\.\d+)?\s*[A-Za-z]+\s*)+$"}, {"const": 0}]},
    NoneType: {"type": "null"},
}
_SHORT_FORMS: dict[type[BaseModel], str] = {
    document.FieldSection: "type",
    document.TopicSection: "source",
    document.ReaderSection: "file",
    Drift: "mode",
    Levels: "stop",
}
"""Sections that may be written as the value of one of their keys."""
_ONE_OR_MANY = ("reader_schemas", "sentinels", "unique", "fields")
_HELP = {
    "version": "major.minor.patch. `gatekeeper diff` says which part a change has to raise.",
    "owner": "The team that answers for the topic.",
    "consumers": "Who reads the topic. `gatekeeper diff` names those whom a change affects.",
    "pins": "The version that this consumer is built for, or its start: 2, 2.1 or 2.1.0.",
    "topic": "The source topic, or a mapping that also names the output topics.",
    "reader_schemas": "What consumers read with. A record that any of them cannot read is quarantined.",
    "compatibility": "The registry mode that the topic's schemas keep to.",
    "notice": "How long a field is deprecated before it is removed or changes its meaning, such as 90d.",
    "event_time": "The timestamp field that says when the event happened.",
    "unknown_fields": "What happens to fields of the writer that the contract does not list.",
    "tombstones": "What happens to records whose value is null.",
    "changelog": "A later record of a key replaces an earlier one.",
    "records": "Fields and rules by the record's name, where a topic has several kinds.",
    "pandera": "The team's own pandera schema, as module:Name.",
    "profile": "The file that `gatekeeper learn` wrote.",
    "unit": "What the number counts or measures. Changing it is a major change.",
    "nullable": "The value may be null.",
    "optional": "The writer's schema may lack the field.",
    "sensitive": "Its values appear in no log, header, metric or report.",
    "sentinels": "Values that count as null.",
    "varies": "A window may not hold one value throughout.",
    "epoch": "Reads a plain number as this unit of time since 1970.",
    "timezone": "The IANA zone of times that have none.",
    "on_fail": "What a violation does to its record.",
    "deprecated": "The field is going away.",
    "sql": "One expression over one record. False breaks the rule, and null passes.",
    "within": "How far back a repeat is looked for: a time, or a count of records.",
    "max_fail_share": "A window is quarantined whole when more than this share of it breaks one field's rules.",
}


def json_schema() -> Json:
    """It never refuses the usual spelling of a valid contract. What depends on a field's type is left to `lint`."""
    definitions: dict[str, Json] = {}
    root = _section(document.Document, definitions)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Gatekeeper contract",
        **root,
        "anyOf": [{"required": ["fields"]}, {"required": ["records"]}],
        "definitions": dict(sorted(definitions.items())),
    }


def _section(model: type[BaseModel], definitions: dict[str, Json]) -> Json:
    properties = {}
    for key, field in model.model_fields.items():
        properties[key] = _form(field.annotation, definitions, key in _ONE_OR_MANY)
        if key in _HELP and (key, model) != ("version", document.ReaderSection):
            properties[key] = {"description": _HELP[key], "allOf": [properties[key]]}
    required = [key for key, field in model.model_fields.items() if field.is_required()]
    return {
        "type": "object",
        "properties": properties,
        **({"required": required} if required else {}),
        "patternProperties": {"^x-": {}},
        "additionalProperties": False,
    }


def _form(annotation: Any, definitions: dict[str, Json], one_or_many: bool = False) -> Json:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _form(parts[0], definitions, one_or_many)
    if origin in (Union, UnionType):
        return {"anyOf": [_form(part, definitions, one_or_many) for part in parts]}
    if origin is Literal:
        return {"enum": list(parts)}
    if origin is list:
        items = _form(parts[0], definitions)
        many = {"type": "array", "items": items}
        return {"anyOf": [many, _TEXT]} if one_or_many else many
    if origin is dict:
        return {"type": "object", "additionalProperties": _form(parts[1], definitions)}
    if issubclass(annotation, Enum):
        return {"enum": [member.value for member in annotation]}
    return _reference(annotation, definitions) if issubclass(annotation, BaseModel) else _PLAIN[annotation]


def _reference(model: type[BaseModel], definitions: dict[str, Json]) -> Json:
    name = model.__name__.removesuffix("Section")
    if name not in definitions:
        whole = _section(model, definitions)
        if model in _SHORT_FORMS:
            whole = {"anyOf": [whole, _form(model.model_fields[_SHORT_FORMS[model]].annotation, definitions)]}
        elif model is document.UniqueSection:
            whole = {"anyOf": [whole, _PLAIN[bool]]}
        definitions[name] = whole
    return {"$ref": f"#/definitions/{name}"}
