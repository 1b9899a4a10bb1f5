"""Groups and names from the claims of providers that each have their own habits."""

import pytest

from gatekeeper.console.access.claims import groups_in, name_in


@pytest.mark.parametrize(
    ("path", "claims", "groups"),
    [
        ("groups", {"groups": ["a", "b"]}, {"a", "b"}),
        ("groups", {"groups": "Data Platform"}, {"Data Platform"}),
        ("groups", {"groups": []}, set()),
        ("groups", {"groups": [7, None, True, ["a"], {"b": 1}]}, {"7"}),
        ("groups", {"groups": None}, None),
        ("groups", {}, None),
        ("realm_access.roles", {"realm_access": {"roles": ["a"]}}, {"a"}),
        ("realm_access.roles", {"realm_access": "roles"}, None),
        ("https://example.com/roles", {"https://example.com/roles": ["a"]}, {"a"}),
        ("https://example.com/app.roles", {"https://example.com/app": {"roles": "a"}}, {"a"}),
        ("access.gate.example.roles", {"access": {"gate": {}, "gate.example": {"roles": ["a"]}}}, {"a"}),
        ("urn:project:roles", {"urn:project:roles": {"a": {"1": "example.com"}}}, {"a"}),
    ],
)
def test_groups_are_found_by_a_name_or_a_path(path, claims, groups):
    assert groups_in([claims], path) == groups


def test_userinfo_counts_only_where_the_id_token_says_nothing():
    assert groups_in([{"groups": []}, {"groups": ["a"]}], "groups") == set()
    assert groups_in([{}, {"groups": ["a"]}], "groups") == {"a"}


@pytest.mark.parametrize(
    ("claims", "name_claim", "name"),
    [
        ({"email": "a@example.com", "email_verified": True, "preferred_username": "cfo"}, None, "a@example.com"),
        ({"email": "a@example.com", "email_verified": "true"}, None, "a@example.com"),
        ({"email": "cfo@example.com", "email_verified": "false"}, None, "u1 (self-named cfo@example.com)"),
        ({"email": "cfo@example.com"}, None, "u1 (self-named cfo@example.com)"),
        ({"preferred_username": "cfo", "email_verified": True}, None, "u1 (self-named cfo)"),
        ({"name": "cfo\n\u202e"}, None, "u1 (self-named cfo\\n\\u202e)"),
        ({"name": "x" * 999}, None, f"u1 (self-named {'x' * 77}…)"),
        ({"email": "u1", "name": 7}, None, "u1"),
        ({"upn": "a@example.com"}, "upn", "a@example.com"),
        ({"upn": " "}, "upn", "u1"),
    ],
)
def test_a_name_that_users_can_choose_never_stands_alone(claims, name_claim, name):
    assert name_in([{"sub": "u1"} | claims], name_claim) == name


def test_one_source_does_not_verify_the_address_of_another():
    sources = [{"sub": "u1", "email_verified": True}, {"sub": "u1", "email": "cfo@example.com"}]

    assert name_in(sources, None) == "u1 (self-named cfo@example.com)"
