"""Reads a user's groups, and a name that they cannot choose, from what an OpenID provider claims."""

from collections.abc import Mapping, Sequence

from gatekeeper.wording import label

Claims = Mapping[str, object]

_MOST_NAME_BYTES = 256
_MOST_UNVERIFIED_BYTES = 80


def claim_at(claims: Claims, path: str) -> object:
    """A dot in `path` is part of a name, as in `https://example.com/roles`, or leads into an object."""
    if path in claims:
        return claims[path]
    inside = (
        claim_at(value, path.removeprefix(f"{name}."))
        for name, value in claims.items()
        if isinstance(value, Mapping) and path.startswith(f"{name}.")
    )
    return next((found for found in inside if found is not None), None)


def groups_in(sources: Sequence[Claims], path: str) -> set[str] | None:
    """From the first source that has the claim. A text is one group, spaces and all. An object's keys are groups."""
    for claims in sources:
        if (value := claim_at(claims, path)) is not None:
            values = value if isinstance(value, list | Mapping) else [value]
            return {str(each) for each in values if type(each) in (str, int)}
    return None


def vouched_name(sources: Sequence[Claims], name_claim: str | None) -> str | None:
    """The claim that the console was told to trust, or else an address that the provider has verified."""
    for claims in sources:
        if name_claim:
            name = claim_at(claims, name_claim)
        else:
            # Amazon Cognito writes it as text.
            name = claims.get("email") if claims.get("email_verified") in (True, "true") else None
        if isinstance(name, str) and name.strip():
            return label(name, _MOST_NAME_BYTES)
    return None


def name_in(sources: Sequence[Claims], name_claim: str | None) -> str:
    """Many providers let users edit their profile, so a name from there only follows the id, and is marked."""
    if name := vouched_name(sources, name_claim):
        return name
    user_id = label(str(sources[0]["sub"]), _MOST_NAME_BYTES)
    own_words = (claims.get(key) for key in ("preferred_username", "email", "name") for claims in sources)
    said = next((each for each in own_words if isinstance(each, str) and each.strip()), user_id)
    return user_id if said == user_id else f"{user_id} (self-named {label(said, _MOST_UNVERIFIED_BYTES)})"
