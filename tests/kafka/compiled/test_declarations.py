"""What the transport declares of librdkafka is what the library's own header says."""

import re
import subprocess
from pathlib import Path

import pytest

import gatekeeper.kafka.compiled
from tests.servers import debian

pytestmark = pytest.mark.servers

PACKAGE = "librdkafka-dev"
OURS = (Path(gatekeeper.kafka.compiled.__file__).parent / "c/librdkafka.h").read_text()
THEIRS = "#include <librdkafka/rdkafka.h>\n"
SAME_FUNCTIONS = """
#define SAME(result, name, ...) \\
    _Static_assert(__builtin_types_compatible_p(result(__VA_ARGS__), __typeof__(rd_kafka_##name)), "function " #name);
LIBRDKAFKA_FUNCTIONS(SAME)
"""
PRINTING = """
#include <stdio.h>
#define SHOW(what) printf(#what " is %lld\\n", (long long)(what));
#define MESSAGE ((rd_kafka_message_t *)0)
"""


@pytest.fixture
def differences(cc):
    if missing := debian.missing_package(PACKAGE):
        pytest.skip(f"needs librdkafka's header, but {missing}")
    include = f"-I{debian.unpacked(PACKAGE) / 'usr/include'}"

    def facts(source):
        return subprocess.run([cc("facts", source, include)], capture_output=True, text=True, check=True).stdout

    def between(ours):
        """Functions are compared by the compiler. The rest is printed, by a program for each header."""
        shown = [*re.findall(r"(RD_KAFKA_\w+) = ", ours), "sizeof(rd_kafka_message_t)"]
        for member in re.findall(r"(\w+);", ours.partition("rd_kafka_message_s {")[2].partition("}")[0]):
            shown += f"offsetof(rd_kafka_message_t, {member})", f"sizeof MESSAGE->{member}"
        for number in re.findall(r"typedef (?:int|unsigned) (\w+);", ours):
            shown += f"sizeof({number})", f"({number})-1 < 0"
        program = ours + PRINTING + "int main(void) {" + " ".join(f"SHOW({each})" for each in shown) + "}"
        try:
            theirs = facts(THEIRS + program + SAME_FUNCTIONS)
        except ChildProcessError as error:
            return re.findall(r'error: .*"(function \w+)"', str(error)) or [str(error)]
        return sorted(set(facts(program).splitlines()) - set(theirs.splitlines()))

    return between


def test_the_functions_the_message_and_the_constants_are_as_in_librdkafkas_header(differences):
    assert differences(OURS) == []


@pytest.mark.parametrize(
    ("right", "wrong", "found"),
    [
        ("F(int64_t, message_timestamp", "F(int, message_timestamp", "function message_timestamp"),
        ("OnDestroy(rd_kafka_t *, void *)", "OnDestroy(void *)", "function interceptor_add_on_destroy"),
        ("    int32_t partition;", "    int64_t partition;", "sizeof MESSAGE->partition is 8"),
        ("RD_KAFKA_VTYPE_KEY = 5", "RD_KAFKA_VTYPE_KEY = 6", "RD_KAFKA_VTYPE_KEY is 6"),
    ],
    ids=["result", "callback", "member", "constant"],
)
def test_a_wrong_declaration_is_found(differences, right, wrong, found):
    assert differences(OURS.replace(right, wrong)) == [found]
