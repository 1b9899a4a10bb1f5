"""MSK's IAM login without a broker: its settings, its tokens, and a source of credentials that fails."""

import base64
import json
import subprocess
import sys
import threading
import time
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest

from gatekeeper.cli.main import main
from gatekeeper.clock import Clock
from gatekeeper.errors import Outage, UnusableInput
from gatekeeper.kafka.connection import Connection, connect
from gatekeeper.kafka.deadlines import WatchedConnection
from gatekeeper.kafka.msk.tokens import AwsKeys, MskTokens, NoToken, from_default_chain
from tests.servers.msk import REGION, CredentialSource, use_only
from tests.support.judging import write_contract
from tests.support.stream import LEVEL_RULES
from tests.support.waiting import wait_until
from tools.reference import commands

NOWHERE = "127.0.0.1:1"
KEYS = AwsKeys("DUMMY", "a-dummy-secret", "a-dummy-session", None)


@pytest.fixture(autouse=True)
def _no_real_credentials(monkeypatch):
    use_only(monkeypatch, {})


@pytest.fixture
def source():
    with CredentialSource() as server:
        yield server


def signing_in(*properties):
    return connect(NOWHERE, None, None, properties, aws_msk_iam=REGION)


def address_in(token):
    return base64.urlsafe_b64decode(token + "==").decode()


def signer_of(token):
    return parse_qs(urlsplit(address_in(token)).query)["X-Amz-Credential"][0].partition("/")[0]


def use_process(monkeypatch, folder, script):
    (folder / "credentials.sh").write_text(script)
    (folder / "config").write_text(f"[default]\ncredential_process = sh {folder / 'credentials.sh'}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(folder / "config"))


class Scripted:
    """Tokens on a clock that the test moves. `answer` is keys, an error, or an event that a look-up waits for."""

    def __init__(self, life_s=None):
        self.began = self.now = time.time()
        self.answer = replace(KEYS, expires_at=life_s and self.now + life_s)
        self.look_ups = 0
        self.tokens = MskTokens(REGION, self._look_up, Clock(lambda: self.now, lambda: self.now, time.sleep))

    def _look_up(self, _):
        answer = self.answer
        self.look_ups += 1
        if isinstance(answer, Exception):
            raise answer
        if isinstance(answer, threading.Event):
            answer.wait()
            return replace(KEYS, access_key="LATE")
        return answer


def test_every_command_that_takes_brokers_takes_the_flag():
    flags = {name: {flag: each for each in command.params for flag in each.opts} for name, command in commands()}
    with_brokers = [name for name in flags if "--bootstrap-servers" in flags[name]]

    assert len(with_brokers) > 10
    assert [name for name in flags if "--aws-msk-iam" in flags[name]] == with_brokers
    assert {flags[name]["--aws-msk-iam"].envvar for name in with_brokers} == {"GATEKEEPER_AWS_MSK_IAM"}


def test_all_clients_of_all_copies_of_a_connection_share_one_look_up(monkeypatch, source):
    use_only(monkeypatch, source.as_container())
    first = signing_in()
    copied = Connection({"fetch.wait.max.ms": "5", **first.kafka}, first.registry)
    assert source.given == 0

    # A client that got no token would not be made.
    first.fresh().producer({}, {})
    copied.consumer({}, {"group.id": "g"}).close()
    WatchedConnection(copied).new_admin()

    assert source.given == 1
    assert (copied.kafka["security.protocol"], copied.kafka["sasl.mechanism"]) == ("SASL_SSL", "OAUTHBEARER")


def test_fifty_clients_that_ask_at_once_cause_one_look_up():
    scripted = Scripted()
    scripted.answer = released = threading.Event()
    tokens = []
    clients = [threading.Thread(target=lambda: tokens.append(scripted.tokens.token())) for _ in range(50)]

    for each in clients:
        each.start()
    released.set()
    for each in clients:
        each.join()

    assert (len(tokens), scripted.look_ups) == (50, 1)


@pytest.mark.parametrize(("life_s", "token_life_s"), [(None, 900), (3600, 900), (120, 120)])
def test_a_token_expires_in_seconds_and_no_later_than_its_credentials(life_s, token_life_s):
    scripted = Scripted(life_s)

    token, expiry = scripted.tokens.token()

    assert scripted.began - 1 <= expiry - token_life_s <= time.time()
    assert address_in(token).startswith(f"https://kafka.{REGION}.amazonaws.com/?Action=kafka-cluster%3AConnect&")


def test_the_expiry_of_temporary_credentials_is_taken_from_their_source(monkeypatch, tmp_path):
    given = {"Version": 1, "AccessKeyId": "DUMMY", "SecretAccessKey": "s", "Expiration": "2100-01-01T01:00:00+01:00"}
    use_process(monkeypatch, tmp_path, f"echo '{json.dumps(given)}'")

    assert from_default_chain(REGION) == AwsKeys("DUMMY", "s", None, 4_102_444_800)


@pytest.mark.parametrize(("stated", "name"), [({}, "gatekeeper"), ({"AWS_ROLE_SESSION_NAME": "mine"}, "mine")])
def test_a_role_keeps_its_session_name_from_one_look_up_to_the_next(monkeypatch, source, tmp_path, stated, name):
    use_only(monkeypatch, source.as_web_identity(tmp_path) | stated)

    keys = [from_default_chain(REGION).access_key for _ in range(2)]

    assert (keys, source.session_names) == (["DUMMY1", "DUMMY2"], [name, name])


def test_a_refresh_is_signed_with_renewed_credentials():
    scripted = Scripted()
    first, _ = scripted.tokens.token()
    scripted.answer = replace(KEYS, access_key="ROTATED")

    scripted.now += 0.8 * 900

    assert (signer_of(first), signer_of(scripted.tokens.token()[0])) == ("DUMMY", "ROTATED")


def test_keys_that_a_broker_refuses_are_looked_up_again_soon_and_not_at_each_refusal():
    scripted = Scripted()
    scripted.tokens.token()
    scripted.answer = replace(KEYS, access_key="ROTATED")
    signers = []

    for _ in range(6):
        scripted.tokens.note_refusal()
        scripted.now += 1
        signers.append(signer_of(scripted.tokens.token()[0]))

    assert (signers, scripted.look_ups) == (4 * ["DUMMY"] + 2 * ["ROTATED"], 2)


def test_a_failed_renewal_is_a_lack_only_from_the_old_credentials_expiry_to_the_sources_return():
    scripted = Scripted(life_s=3600)
    tokens = scripted.tokens
    tokens.token()
    scripted.answer = OSError("no route")

    scripted.now += 3000
    assert signer_of(tokens.token()[0]) == "DUMMY"
    assert (tokens.lack(), tokens.renewal_failure()) == (None, "OSError: no route")

    scripted.now += 600
    for _ in range(20):
        with pytest.raises(NoToken):
            tokens.token()
    assert (tokens.lack(), scripted.look_ups) == ("OSError: no route", 3)

    scripted.answer = KEYS
    scripted.now += 5
    assert (tokens.lack(wait_s=10), tokens.renewal_failure()) == (None, None)


def test_a_look_up_that_hangs_is_a_lack_and_does_not_keep_the_next_from_being_made():
    scripted = Scripted()
    scripted.answer = hung = threading.Event()
    assert scripted.tokens.lack(wait_s=0.01) == "their source does not answer"
    wait_until(lambda: scripted.look_ups)
    scripted.answer = KEYS

    scripted.now += 5
    with pytest.raises(NoToken):
        scripted.tokens.token()
    scripted.now += 5
    token, _ = scripted.tokens.token()
    hung.set()

    assert (signer_of(token), scripted.look_ups) == ("DUMMY", 2)


def test_a_source_that_is_slower_than_any_patience_is_still_heard():
    scripted = Scripted()
    scripted.answer = slow = threading.Event()
    scripted.tokens.lack()
    wait_until(lambda: scripted.look_ups)
    scripted.answer = slower = threading.Event()
    scripted.now += 10
    assert scripted.tokens.lack()

    slow.set()

    assert scripted.tokens.lack(wait_s=10) is None
    assert signer_of(scripted.tokens.token()[0]) == "LATE"
    slower.set()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "Unable to locate credentials"),
        ("echo 'the vault is sealed' >&2; exit 1", "the vault is sealed"),
        ("echo not json", "JSONDecodeError"),
        ("""echo '{"Version": 1, "AccessKeyId": "", "SecretAccessKey": ""}'""", "the keys are empty"),
        (
            """echo '{"Version": 1, "AccessKeyId": "A", "SecretAccessKey": "s", "Expiration": "2020-01-01T00:00Z"}'""",
            "expired",
        ),
    ],
    ids=["none", "failing", "garbled", "empty", "expired"],
)
def test_a_command_without_credentials_ends_as_in_an_outage(monkeypatch, tmp_path, capsys, script, cause):
    if script:
        use_process(monkeypatch, tmp_path, script)
    monkeypatch.setenv("GATEKEEPER_AWS_MSK_IAM", REGION)
    contract = write_contract(tmp_path, f"topic: t\n{LEVEL_RULES}")

    with pytest.raises(SystemExit) as ended:
        main(["resume", str(contract), "--bootstrap-servers", NOWHERE])

    said = capsys.readouterr().err
    assert ended.value.code == 3
    assert said.startswith("there are no AWS credentials to sign in to MSK with: ")
    assert cause in said


@pytest.mark.parametrize(
    "spilt",
    [
        '{"SecretAccessKey": "hidden-one", "SessionToken": "hidden-two"}',
        "<SecretAccessKey>hidden-one</SecretAccessKey><SessionToken>hidden-two</SessionToken>",
        "+ export AWS_SECRET_ACCESS_KEY=hidden-one AWS_SESSION_TOKEN=hidden-two",
        "cannot use hiddenAAAA/bbbbCCCC+ddddEEEEffffGGGGhhhh",
    ],
    ids=["json", "xml", "shell", "bare"],
)
def test_keys_that_a_failing_source_spills_are_blanked_out(monkeypatch, tmp_path, spilt):
    use_process(monkeypatch, tmp_path, f"echo 'sorry: {spilt}' >&2; exit 1")

    with pytest.raises(Outage, match=r"sorry: .*\*\*\*") as raised:
        signing_in().new_admin()

    assert "hidden" not in str(raised.value)


def test_a_token_or_key_that_a_broker_quotes_is_blanked_out():
    tokens = Scripted().tokens
    token, _ = tokens.token()

    assert tokens.redact(f"denied: {token}, {KEYS.secret_key}.") == "denied: ***, ***."
    assert "X-Amz-Security-Token=***&X-Amz-Signature=***&" in tokens.redact(address_in(token))


@pytest.mark.parametrize(
    "given",
    [
        "security.protocol=PLAINTEXT",
        "sasl.mechanism=SCRAM-SHA-512",
        "sasl.mechanisms=PLAIN",
        "sasl.password=hidden",
        "sasl.oauthbearer.method=oidc",
        "sasl.oauthbearer.config=hidden",
        "enable.sasl.oauthbearer.unsecure.jwt=true",
    ],
)
def test_a_property_that_contradicts_the_flag_is_refused_by_name(given):
    with pytest.raises(UnusableInput, match=f"contradict --aws-msk-iam.*: sasl.username, {given.split('=')[0]}\n"):
        signing_in("sasl.username=me", given)


def test_properties_that_agree_with_the_flag_are_taken():
    connection = signing_in("security.protocol=sasl_ssl", "sasl.mechanisms=OAUTHBEARER", "ssl.ca.location=ca.pem")

    assert connection.kafka["ssl.ca.location"] == "ca.pem"


@pytest.mark.parametrize("region", ["", "true", "eu-west-1a", "b-1.rides.kafka.eu-west-1.amazonaws.com:9098"])
def test_what_is_no_region_is_refused(region):
    with pytest.raises(UnusableInput, match="is not a region"):
        connect(NOWHERE, None, None, None, aws_msk_iam=region)


@pytest.mark.parametrize("region", [None, REGION])
@pytest.mark.parametrize(
    "lines",
    [
        "sasl.mechanism=AWS_MSK_IAM",
        "sasl.mechanism: AWS_MSK_IAM",
        'sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required awsRoleSecretAccessKey="hidden";',
        "sasl.jaas.config = \\\n  software.amazon.msk.auth.iam.IAMLoginModule \\\n  required;",
        "sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler",
    ],
    ids=["mechanism", "colon", "jaas", "continued", "handler"],
)
def test_javas_way_to_sign_in_is_answered_with_the_flag(tmp_path, lines, region):
    (file := tmp_path / "client.properties").write_text(f"security.protocol=SASL_SSL\n{lines}\n")

    with pytest.raises(UnusableInput, match=r"only Java's client.*\n.*--aws-msk-iam REGION") as raised:
        connect(NOWHERE, None, file, None, aws_msk_iam=region)

    assert "hidden" not in str(raised.value)


def test_javas_properties_trouble_only_a_command_that_makes_a_client():
    java = ["security.protocol=SASL_SSL", "sasl.mechanism=AWS_MSK_IAM"]
    connection = connect(NOWHERE, None, None, java, kafka_needed=False)

    with pytest.raises(UnusableInput, match="--aws-msk-iam REGION"):
        connection.new_admin()


def test_only_the_flag_needs_the_extra():
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["aws_msk_iam_sasl_signer", "boto3", "botocore"]))
import gatekeeper.cli.main, gatekeeper.gate.runner
from gatekeeper.kafka.connection import connect
connect("{NOWHERE}", None, None, None).new_admin()
gatekeeper.cli.main.main(["demo", "produce", "--bootstrap-servers", "{NOWHERE}", "--aws-msk-iam", "{REGION}"])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)

    assert done.returncode == 2, done.stderr
    assert done.stderr.startswith("--aws-msk-iam needs the extra `aws`")
