"""Builds the transport for each sanitizer in a temporary folder, runs its tests there, and reads the reports."""

# ruff: noqa: T201 - it prints its findings

import argparse
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from tests.sanitize.reports import concerns_transport, reports_in

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SANITIZERS = {"address": "address,undefined", "thread": "thread"}
TESTS = ["tests/kafka/compiled", "--ignore=tests/kafka/compiled/test_declarations.py"]
_SHARED = ["-std=c11", "-O1", "-g", "-fno-omit-frame-pointer", "-Wall", "-Wextra", "-shared", "-fPIC"]


def gcc(*words):
    return subprocess.run(["gcc", *words], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def runtime(name):
    if not Path(found := gcc(f"-print-file-name={name}")).is_absolute():
        sys.exit(f"gcc has no {name}. On Debian, the package gcc brings it.")
    return found


def watched_python(name, folder):
    """Builds what the sanitizer needs, and gives a script that starts Python under it."""
    sources, include = sorted(ROOT.glob("gatekeeper/kafka/compiled/c/*.c")), sysconfig.get_path("include")
    flags = [f"-fsanitize={SANITIZERS[name]}", "-fvisibility=hidden", f"-I{include}"]
    gcc(*_SHARED, *flags, *sources, "-o", folder / "_native.so")
    log = f"log_path={folder / 'report'}"
    if name == "address":
        settings = {
            # Python's own allocator would hide the ends of its objects, and the pointers in them.
            "PYTHONMALLOC": "malloc",
            # The runtime looks for C++'s exceptions only at its start.
            "LD_PRELOAD": f"{runtime('libasan.so')} {runtime('libstdc++.so.6')}",
            "ASAN_OPTIONS": f"{log}:detect_leaks=1:detect_stack_use_after_return=1",
            "LSAN_OPTIONS": "exitcode=0",
            "UBSAN_OPTIONS": "print_stacktrace=1:halt_on_error=1",
        }
    else:
        gcc(*_SHARED, HERE / "c11_threads.c", "-o", folder / "c11_threads.so")
        settings = {
            "LD_PRELOAD": f"{runtime('libtsan.so')} {folder / 'c11_threads.so'}",
            # polars' allocator would start a thread behind the runtime's back.
            "_RJEM_MALLOC_CONF": "background_thread:false",
            # By default a report on an address hides later ones on it, which might be the transport's. The search for
            # deadlocks gives up at 64 locks held, which a library takes before a fork.
            "TSAN_OPTIONS": f"{log}:exitcode=0:history_size=4:suppress_equal_addresses=0:detect_deadlocks=0",
        }
    settings |= {"SANITIZER_FOLDER": folder, "PYTHONPATH": f"{HERE / 'site'}:{ROOT}", "CI": "true"}
    # gcc's runtimes do not cope with the addresses that newer kernels choose at random.
    command = ["setarch", "-R", "env", *(f"{key}={value}" for key, value in settings.items()), sys.executable]
    script = folder / "python"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)
    return script


def is_clean(name, folder, tests):
    # Beside AddressSanitizer, UBSan writes to standard error whatever it is told, so pytest must leave that alone.
    command = [watched_python(name, folder), "-m", "pytest", "--quiet", "--exitfirst", "--capture=sys", *tests]
    # The runtimes exit with 0, so that a report on other code fails no test. This file shows that pytest has ended.
    results = folder / "results.xml"
    failed = (
        subprocess.run([*command, f"--junitxml={results}"], cwd=ROOT, check=False).returncode or not results.exists()
    )
    reports = [each for log in folder.glob("report.*") for each in reports_in(log.read_text(errors="replace"))]
    ours, processes = [*filter(concerns_transport, reports)], len([*folder.glob("imported.*")])
    print(*ours, sep="\n\n")
    print(
        f"{name}: the tests {'FAILED' if failed else 'passed'}. Processes with the transport: {processes}."
        f" Reports: {len(ours)} on the transport, and {len(reports) - len(ours)} on other code.",
        flush=True,
    )
    return processes > 0 and not failed and not ours


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.sanitize", epilog="Other arguments are pytest's.")
    parser.add_argument("--only", choices=SANITIZERS)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the builds and all reports; it must be new")
    given, tests = parser.parse_known_args()
    with tempfile.TemporaryDirectory(prefix="gatekeeper-sanitize-") as temporary:
        clean = []
        for name in [given.only] if given.only else SANITIZERS:
            folder = Path(given.keep or temporary).resolve() / name
            folder.mkdir(parents=True)
            clean.append(is_clean(name, folder, tests or TESTS))
    sys.exit(0 if all(clean) else 1)


if __name__ == "__main__":
    main()
