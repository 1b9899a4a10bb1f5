"""Tells the sanitizers' reports on the transport from those on Python and its libraries, which are not instrumented."""

import re

OUR_SOURCE = "kafka/compiled/c/"
_ENDS_THE_PROCESS = r"ERROR: \w+Sanitizer|FATAL: |CHECK failed|a fatal error|runtime error: "
_START = re.compile(rf"^(?=(?:Direct|Indirect) leak of |WARNING: \w+Sanitizer|.*(?:{_ENDS_THE_PROCESS}))", re.M)
_FRAME = re.compile(r"^ +#\d+ (.*)", re.M)
_RUNTIME = re.compile(r"libsanitizer/|lib[at]san\.so|/usr/include/|c11_threads")
"""Frames of what only stands in for a function of the C library."""
_OF_A_FAILED_CLIENT = re.compile(r"rd_list_grow|rd_kafka_interceptor_method_add")
"""librdkafka never frees the lists of interceptors of a client that it fails to make: about 330 bytes."""
_ACCESS = re.compile(r"^  (?:Previous )?(?:atomic )?(?:read|write) of size .*\n(?: +#.*\n)*", re.M | re.I)


def reports_in(log):
    return [each.strip() for each in _START.split(log)[1:] if "LeakSanitizer: detected memory leaks" not in each]


def concerns_transport(report):
    if " leak of " in report.partition("\n")[0]:
        # Every client is gone by the end, so what librdkafka has allocated is lost only if the transport has kept it.
        caller = _caller(report)
        return OUR_SOURCE in caller or ("librdkafka" in caller and not _OF_A_FAILED_CLIENT.search(caller))
    if not report.startswith("WARNING: ThreadSanitizer"):
        return True
    if not (accesses := _ACCESS.findall(report)):
        return any(OUR_SOURCE in _caller(stack) for stack in report.split("\n\n"))
    # librdkafka counts references with atomics that ThreadSanitizer cannot see, so its last `free` seems to race with
    # every earlier read. A read that really comes after it is a use after free, and is still reported.
    is_last_free = re.search(r"#0 free .*\n.*librdkafka", accesses[0])
    return not is_last_free and any(OUR_SOURCE in _caller(each) for each in accesses)


def _caller(stack):
    """The innermost frame that is not the sanitizer's own."""
    return next((frame for frame in _FRAME.findall(stack) if not _RUNTIME.search(frame)), "")
