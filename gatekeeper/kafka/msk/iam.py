"""The setting `--aws-msk-iam`: the properties that it stands for, and those that contradict it."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

from gatekeeper.errors import UnusableInput, needing_extra

if TYPE_CHECKING:
    from gatekeeper.kafka.msk.tokens import MskTokens

MSK_IAM_KEY = "aws.msk.iam"
_IMPLIED = {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}
_AGREEING = {
    **_IMPLIED,
    "sasl.mechanisms": "OAUTHBEARER",
    "sasl.oauthbearer.method": "default",
    "enable.sasl.oauthbearer.unsecure.jwt": "false",
}
_OF_OTHER_LOGINS = ("sasl.username", "sasl.password", "sasl.jaas.config", "sasl.oauthbearer.", "oauth_cb")
_REGION = re.compile(r"[a-z]{2,}(-[a-z]+)+-\d+")
_JAVA_LOGIN = re.compile(r"^\s*sasl\.mechanisms?\W+AWS_MSK_IAM\b|software\.amazon\.msk\.auth", re.IGNORECASE)


class MskRegion(str):
    """A property's value that carries its tokens, so that all copies of a connection share one set of credentials."""

    tokens: "MskTokens"

    def __new__(cls, name: str) -> Self:
        if not _REGION.fullmatch(name):
            raise UnusableInput(f"--aws-msk-iam {name!r} is not a region", "write the cluster's, such as eu-west-1")
        with needing_extra("aws", "--aws-msk-iam"):
            from gatekeeper.kafka.msk.tokens import MskTokens
        region = super().__new__(cls, name)
        region.tokens = MskTokens(name)
        return region


def with_msk_iam(kafka: Mapping[str, str], region: str) -> dict[str, str]:
    """No credentials are looked up yet."""
    if clashing := [key for key, value in kafka.items() if _contradicts(key, value)]:
        raise UnusableInput(
            f"these properties contradict --aws-msk-iam, which sets SASL_SSL and OAUTHBEARER: {', '.join(clashing)}",
            "remove them, or leave out the flag and GATEKEEPER_AWS_MSK_IAM",
        )
    return {**kafka, **_IMPLIED, MSK_IAM_KEY: MskRegion(region)}


def refuse_java_login(lines: Mapping[str, str]) -> None:
    """Each line is given under its name or place. Only that is printed, since a JAAS line can hold keys."""
    if found := [place for place, line in lines.items() if _JAVA_LOGIN.search(line)]:
        raise UnusableInput(
            f"{', '.join(found)}: only Java's client signs in to MSK in this way",
            "remove the sasl.* properties, and give --aws-msk-iam REGION; AWS_PROFILE chooses a profile or a role",
        )


def _contradicts(key: str, value: str) -> bool:
    return value.lower() != _AGREEING[key].lower() if key in _AGREEING else key.startswith(_OF_OTHER_LOGINS)
