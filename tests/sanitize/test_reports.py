"""`make sanitize` fails on a report that concerns the transport, or that ends a sanitizer, and on no other."""

import pytest

from tests.sanitize.reports import concerns_transport, reports_in

OURS = "append /src/gatekeeper/kafka/compiled/c/consume.c:17 (_native.so+0x1)"
LIBRARY, POLARS = "<null> <null> (librdkafka-1.so.1+0x2)", "<null> <null> (_polars_runtime.abi3.so+0x3)"


def stack(*frames):
    """A bare word is a function of the C library."""
    whole = [each if " " in each else f"{each} ../../src/libsanitizer/x.cpp:1" for each in frames]
    return "".join(f"    #{depth} {frame}\n" for depth, frame in enumerate(whole)) + "\n"


def race(later, earlier):
    return (
        f"WARNING: ThreadSanitizer: data race (pid=1)\n  Write of size 8 at 0x1 by thread T1:\n{stack(*later)}"
        f"  Previous read of size 8 at 0x1 by main thread:\n{stack(*earlier)}"
        f"  Location is heap block of size 8 at 0x1 allocated by main thread:\n{stack('malloc', OURS)}"
    )


def leak(*frames):
    return f"Direct leak of 8 byte(s) in 1 object(s) allocated from:\n{stack('malloc', *frames)}"


@pytest.mark.parametrize(
    ("report", "fails"),
    [
        (race([OURS], ["memcpy", LIBRARY]), True),
        (race(["memcpy", LIBRARY], ["memcpy", OURS]), True),
        (race(["memcpy", OURS], ["free", LIBRARY]), True),
        (race(["free", OURS], [OURS]), True),
        (race(["free", LIBRARY], ["memcpy", OURS]), False),
        (race(["memcpy", LIBRARY, OURS], ["memcpy", POLARS]), False),
        (f"WARNING: ThreadSanitizer: destroy of a locked mutex (pid=1)\n{stack('pthread_mutex_destroy', OURS)}", True),
        (f"WARNING: ThreadSanitizer: thread leak (pid=1)\n{stack('pthread_create', POLARS)}", False),
        (leak(OURS), True),
        (leak(LIBRARY), True),
        (leak(POLARS), False),
        (leak("in rd_kafka_interceptor_method_add (librdkafka-1.so.1+0x2)"), False),
        (f"==1==ERROR: AddressSanitizer: heap-use-after-free on address 0x1\n{stack('memcpy', LIBRARY)}", True),
        ("produce.c:47:35: runtime error: negation cannot be represented\n", True),
        ("ThreadSanitizer: CHECK failed: sanitizer_deadlock_detector.h:67\n", True),
        ("==1==LeakSanitizer has encountered a fatal error.\n", True),
    ],
)
def test_a_report_is_judged_alone_whatever_else_the_log_has(report, fails):
    log = f"==1==ERROR: LeakSanitizer: detected memory leaks\n\n{leak(POLARS)}{report}{race([POLARS], [POLARS])}"

    assert [*map(concerns_transport, reports_in(log))] == [False, fails, False]
