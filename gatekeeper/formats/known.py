"""The formats that Gatekeeper reads.

To add one, give it a folder beside avro/, implement `ParsedSchema` there, and list it in FORMATS.
"""

from pathlib import PurePath

from gatekeeper.formats.avro.container import ContainerFile
from gatekeeper.formats.avro.format import parse_avro
from gatekeeper.formats.interface import BodyFormat, InvalidSchema

AVRO = BodyFormat(
    "Avro", registry_type="AVRO", schema_suffix=".avsc", parse=parse_avro, file_openers={"avro": ContainerFile}
)
FORMATS = (AVRO,)

FORMAT_NAMES = " or ".join(each.name for each in FORMATS)
BY_SCHEMA_SUFFIX = {each.schema_suffix: each for each in FORMATS}
FILE_OPENERS = {name: opener for each in FORMATS for name, opener in each.file_openers.items()}


def format_in_registry(schema_type: object) -> BodyFormat:
    """Raises InvalidSchema for a type that is not listed. A registry leaves the type out for Avro."""
    for each in FORMATS:
        if each.registry_type == (AVRO.registry_type if schema_type is None else schema_type):
            return each
    raise InvalidSchema(f"it is {schema_type}, and only {FORMAT_NAMES} can be judged")


def format_of_schema_file(path: PurePath) -> BodyFormat:
    """Avro unless the suffix names another, since its schemas are also kept in files such as NAME.json."""
    return BY_SCHEMA_SUFFIX.get(path.suffix.lower(), AVRO)
