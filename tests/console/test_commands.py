"""The commands on a page carry the console's connection flags, and none of its credentials."""

import shlex
from pathlib import Path

import pytest

from gatekeeper.console.commands import Invocation, connection_words
from gatekeeper.kafka.connection import connect


def test_a_command_names_the_program_and_the_servers_in_full(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = connection_words(
        "k:9092", "http://r:8081", Path("my client.properties"), ["client.rack = a b"], "eu-west-1"
    )

    program, *rest = shlex.split(Invocation(words).complete("gatekeeper resume '/a b.yaml'"))

    assert Path(program).is_absolute()
    assert Path(program).is_file()
    assert rest[rest.index("resume") :] == [
        *("resume", "/a b.yaml", "--bootstrap-servers", "k:9092", "--schema-registry", "http://r:8081"),
        *(
            "--kafka-config",
            str(tmp_path / "my client.properties"),
            "--aws-msk-iam",
            "eu-west-1",
            "-X",
            "client.rack=a b",
        ),
    ]


@pytest.mark.parametrize("secret", ["hunter2", "a", "p@ss/word", "pass,word"])
def test_a_credential_becomes_a_variable_that_gives_the_same_connection(secret, monkeypatch):
    monkeypatch.setenv("GATEKEEPER_X", f"# a comment\nsasl.username={secret}\nssl.key.password=${{file:/dev/null}}")
    words = connection_words("k:9092", f"https://me:{secret}@r1,https://r2", None, [f"sasl.password={secret}"])
    monkeypatch.delenv("GATEKEEPER_X")

    assert words[3:] == [
        "https://r1,https://r2",
        *("-X", "sasl.username=${env:SASL_USERNAME}", "-X", "ssl.key.password=${file:/dev/null}"),
        *("-X", "sasl.password=${env:SASL_PASSWORD}"),
        *("-X", "schema.registry.basic.auth.user.info=${env:SCHEMA_REGISTRY_BASIC_AUTH_USER_INFO}"),
    ]
    for name in ("SASL_USERNAME", "SASL_PASSWORD", "SCHEMA_REGISTRY_BASIC_AUTH_USER_INFO"):
        monkeypatch.setenv(name, secret)
    again = connect(words[1], words[3], None, words[5::2])
    assert (again.kafka["sasl.password"], again.registry["basic.auth.user.info"]) == (secret, secret)


def test_under_a_prefix_the_consoles_own_variables_are_not_repeated(monkeypatch):
    monkeypatch.setenv("GATEKEEPER_SCHEMA_REGISTRY", "https://me:hunter2@r")
    monkeypatch.setenv("GATEKEEPER_X", "sasl.password=hunter2")
    words = connection_words("k:9092", "https://me:hunter2@r", same_environment=True)

    line = Invocation(words, "docker compose exec console").complete("gatekeeper resume /c.yaml")

    assert line == "docker compose exec console gatekeeper resume /c.yaml --bootstrap-servers k:9092"


def test_a_password_with_a_comma_is_hidden_in_a_property_too():
    pair = "schema.registry.url=https://r1,https://me:one,two@r2,https://me:three@r3"

    assert connection_words(None, None, None, [pair]) == ["-X", "schema.registry.url=${env:SCHEMA_REGISTRY_URL}"]
    assert connect("k:9092", None, None, [pair]).redact("one,two three r1") == "*** *** r1"
