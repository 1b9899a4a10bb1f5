"""AWS Glue's registry. A subject is a schema's name, and its context the registry, where that is not the default."""

import asyncio
import os
from collections.abc import Mapping
from typing import Any
from uuid import UUID

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, NoRegionError

from gatekeeper.errors import UnusableInput
from gatekeeper.formats.compatibility_modes import Mode
from gatekeeper.formats.framing.frames import SchemaId
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.registry.http import RegistryError
from gatekeeper.kafka.registry.store import RegisteredSchema, SchemaStore, context_of, in_registry_form
from gatekeeper.limits import MAX_REGISTRY_REQUEST_S

_DEFAULT_REGISTRY = "default-registry"
_ABSENT = "EntityNotFoundException"
_STATUSES = {
    **dict.fromkeys(("ThrottlingException", "ConcurrentModificationException", "ExpiredTokenException"), 429),
    **dict.fromkeys(("UnrecognizedClientException", "InvalidSignatureException"), 401),
    "AccessDeniedException": 403,
}
"""Glue answers nearly every error with 400."""
_HINT = "check the AWS credentials and region, and that they allow glue:GetSchemaVersion"
_MODES = {mode.replace("_TRANSITIVE", "_ALL"): mode for mode in Mode} | {"DISABLED": Mode.FULL_TRANSITIVE}
_INCOMPATIBLE = 409


class GlueApi(SchemaStore):
    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._deadline_s = min(MAX_REGISTRY_REQUEST_S, connection.timeout_s)
        self._client = self._new_client()

    def _new_client(self) -> Any:
        wait_s = self._deadline_s
        settings = Config(connect_timeout=wait_s, read_timeout=wait_s, retries={"total_max_attempts": 1})
        try:
            # Java's serializers read AWS_REGION, so that is what a deployment has.
            return boto3.Session(region_name=os.environ.get("AWS_REGION")).client("glue", config=settings)
        except NoRegionError:
            raise UnusableInput("AWS Glue's region is not given", "set AWS_REGION") from None
        except (BotoCoreError, ValueError) as error:
            raise UnusableInput(f"AWS Glue's client refuses its settings: {error}") from None

    async def schema(
        self, schema_id: SchemaId, subject: str, *, with_highest_id: bool = False
    ) -> RegisteredSchema | None:
        if not isinstance(schema_id, UUID):
            return None
        return _schema_in(await self._find("get_schema_version", SchemaVersionId=str(schema_id)))

    async def version_numbers(self, subject: str, *, deleted: bool = False) -> list[int]:
        """Some may have been deleted, and `version` then finds none."""
        newest = await self.version(subject)
        return list(range(1, (newest.version or 0) + 1)) if newest else []

    async def version(
        self, subject: str, version: int | str = "latest", *, deleted: bool = False
    ) -> RegisteredSchema | None:
        number = {"LatestVersion": True} if version == "latest" else {"VersionNumber": int(version)}
        found = await self._find("get_schema_version", SchemaId=_name_of(subject), SchemaVersionNumber=number)
        return None if found and found.get("Status") == "FAILURE" else _schema_in(found)

    async def mode(self, subject: str) -> Mode:
        found = await self._find("get_schema", SchemaId=_name_of(subject))
        with in_registry_form():
            return Mode.NONE if found is None else _MODES[found["Compatibility"]]

    async def set_mode(self, subject: str, mode: Mode) -> None:
        own = mode.replace("_TRANSITIVE", "_ALL")
        if await self._find("update_schema", SchemaId=_name_of(subject), Compatibility=own) is None:
            raise RegistryError(f"Glue has no schema {subject} yet", 404)

    async def register(self, subject: str, stored: RegisteredSchema) -> SchemaId:
        """A schema has another id under each name. Forwarded records keep theirs, which consumers can still resolve."""
        name = _name_of(subject)
        found = await self._find("register_schema_version", SchemaId=name, SchemaDefinition=stored.text)
        found = found or await self._find(
            "create_schema",
            RegistryId={"RegistryName": name["RegistryName"]},
            SchemaName=name["SchemaName"],
            DataFormat=stored.definition.get("schemaType", "AVRO"),
            Compatibility="NONE",
            SchemaDefinition=stored.text,
        )
        if found is None:
            raise RegistryError(f"Glue has no registry named {name['RegistryName']}", 404)
        if found.get("Status") == "FAILURE":
            raise RegistryError(f"Glue finds the schema incompatible with {subject}", _INCOMPATIBLE)
        with in_registry_form():
            return UUID(found["SchemaVersionId"])

    async def id_under(self, subject: str, stored: RegisteredSchema) -> SchemaId | None:
        found = await self._find("get_schema_by_definition", SchemaId=_name_of(subject), SchemaDefinition=stored.text)
        with in_registry_form():
            return None if found is None or found.get("Status") == "FAILURE" else UUID(found["SchemaVersionId"])

    async def _find(self, action: str, **request: object) -> Any:
        """None where Glue says that there is no such thing."""
        try:
            async with asyncio.timeout(2 * self._deadline_s):
                return await asyncio.to_thread(self._call, action, request)
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code")
            if code == _ABSENT:
                return None
            status = _STATUSES.get(code) or error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            raise RegistryError("Glue answered with an error", status, hint=_HINT, cause=str(error)) from None
        except Exception as error:  # noqa: BLE001 - each source of credentials has errors of its own
            cause = str(error) or "it timed out"
            raise RegistryError("Glue cannot be reached", hint=_HINT, cause=cause) from None

    def _call(self, action: str, request: Mapping[str, object]) -> Any:
        try:
            return getattr(self._client, action)(**request)
        except NoCredentialsError:
            # A client looks for credentials only as it is made, and their source may have been away just then.
            self._client = self._new_client()
            raise


def _name_of(subject: str) -> dict[str, str]:
    context = context_of(subject)
    return {"RegistryName": context[2:-1] or _DEFAULT_REGISTRY, "SchemaName": subject.removeprefix(context)}


def _schema_in(answer: Any) -> RegisteredSchema | None:
    if answer is None:
        return None
    with in_registry_form():
        _, registry, name = answer["SchemaArn"].rsplit("/", 2)
        kind = {} if answer["DataFormat"] == "AVRO" else {"schemaType": answer["DataFormat"]}
        return RegisteredSchema(
            {"schema": str(answer["SchemaDefinition"]), **kind},
            guid=str(UUID(answer["SchemaVersionId"])),
            subject=name if registry == _DEFAULT_REGISTRY else f":.{registry}:{name}",
            version=answer.get("VersionNumber"),
        )
