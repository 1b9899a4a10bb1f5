"""The console's flags for who may read and act."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from gatekeeper.console.access.settings import SignInSettings


@dataclass(frozen=True)
class SignInFlags:
    public_url: Annotated[
        str | None,
        typer.Option(envvar="GATEKEEPER_PUBLIC_URL", metavar="URL", help="The address at which browsers reach it."),
    ] = None
    oidc_issuer: Annotated[
        str | None,
        typer.Option(envvar="GATEKEEPER_OIDC_ISSUER", metavar="URL", help="Sign people in at this OpenID provider."),
    ] = None
    oidc_client_id: Annotated[
        str | None,
        typer.Option(
            envvar="GATEKEEPER_OIDC_CLIENT_ID",
            metavar="ID",
            help="The console's id at the provider. GATEKEEPER_OIDC_CLIENT_SECRET holds its secret.",
        ),
    ] = None
    oidc_scopes: Annotated[
        list[str] | None,
        typer.Option(
            "--oidc-scope",
            envvar="GATEKEEPER_OIDC_SCOPE",
            metavar="SCOPE",
            help="A scope to ask for besides openid, profile and email. Repeatable.",
        ),
    ] = None
    role_claim: Annotated[
        str,
        typer.Option(
            envvar="GATEKEEPER_ROLE_CLAIM",
            metavar="NAME",
            help="The claim with a user's groups, or a path to it such as realm_access.roles.",
        ),
    ] = "groups"
    name_claim: Annotated[
        str | None,
        typer.Option(
            envvar="GATEKEEPER_NAME_CLAIM",
            metavar="NAME",
            help="The claim to put on decisions; users must not be able to edit it. [default: a verified email]",
        ),
    ] = None
    operators: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VALUE", help="A group whose members may act. Repeatable. GATEKEEPER_OPERATORS holds one per line."
        ),
    ] = None
    viewers: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VALUE",
            help="A group whose members may read. Repeatable. GATEKEEPER_VIEWERS holds one per line."
            " [default: all who sign in]",
        ),
    ] = None
    trusted_proxies: Annotated[
        list[str] | None,
        typer.Option(
            "--trusted-proxy",
            envvar="GATEKEEPER_TRUSTED_PROXY",
            metavar="ADDRESS/CIDR",
            help="Believe the user's name that a proxy at this address sends. Repeatable.",
        ),
    ] = None
    user_header: Annotated[
        str, typer.Option(envvar="GATEKEEPER_USER_HEADER", metavar="NAME", help="The proxy's header for the user.")
    ] = "X-Forwarded-User"
    groups_header: Annotated[
        str | None,
        typer.Option(
            envvar="GATEKEEPER_GROUPS_HEADER",
            metavar="NAME|none",
            help="The proxy's header for the groups. With none, --operators and --viewers name users."
            " [default: X-Forwarded-Groups, or none for a request without it]",
        ),
    ] = None

    def settings(self) -> "SignInSettings":
        """Secrets have no flags, since other users of a machine can read a command line."""
        from gatekeeper.console.access.settings import SignInSettings

        return SignInSettings(
            public_url=self.public_url or None,
            oidc_issuer=self.oidc_issuer or None,
            oidc_client_id=self.oidc_client_id or None,
            oidc_client_secret=_secret("GATEKEEPER_OIDC_CLIENT_SECRET"),
            oidc_scopes=tuple(" ".join(self.oidc_scopes or ()).split()),
            role_claim=self.role_claim,
            name_claim=self.name_claim or None,
            operators=tuple(self.operators or _lines("GATEKEEPER_OPERATORS")),
            viewers=tuple(self.viewers or _lines("GATEKEEPER_VIEWERS")),
            trusted_proxies=tuple(self.trusted_proxies or ()),
            user_header=self.user_header,
            groups_header=self.groups_header,
            session_key=_secret("GATEKEEPER_SESSION_KEY"),
        )


def _lines(variable: str) -> list[str]:
    """Typer would split at spaces, and so give the rights of `Data Platform` to a group named `Data`."""
    return [line.strip() for line in os.environ.get(variable, "").splitlines() if line.strip()]


def _secret(variable: str) -> str | None:
    """One that was read from a file often ends in a line break."""
    return os.environ.get(variable, "").strip() or None
