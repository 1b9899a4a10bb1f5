"""The Dockerfile, built from the working tree and run with a read-only root: `make test-image`."""

import os
import re
import shutil
import signal
from contextlib import closing
from pathlib import Path

import pytest

from tests.deploy.chart import ROOT
from tests.deploy.images import Images, first_process, missing_builder
from tests.support import web
from tests.support.child import free_port
from tests.support.stream import readings, reasons

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    if missing := missing_builder():
        pytest.skip(f"needs to build an image, but {missing}")
    with closing(Images(tmp_path_factory.mktemp("images"))) as store:
        yield store


@pytest.fixture(scope="module")
def image(images):
    return images.build(ROOT, "localhost/kafka-gatekeeper")


def test_it_holds_the_pinned_versions_and_no_build_tool(images, image):
    root = images.files_of(image)

    found = root.glob("opt/gatekeeper/lib/*/site-packages/*.dist-info")
    installed = {"==".join(each.stem.lower().split("-")).replace("_", "-") for each in found}
    pinned = set(re.findall(r"^\S+", (ROOT / "requirements.txt").read_text(), re.MULTILINE))
    assert len(installed) > 30
    assert [each.partition("==")[0] for each in installed - pinned] == ["kafka-gatekeeper"]
    assert [path for path in ("usr/bin/gcc", "source", "opt/build", "etc/pip.conf") if (root / path).exists()] == []


def test_the_decoder_is_the_compiled_one_for_any_user(images, image):
    assert images.run(image, "--version").endswith("Avro decoder: compiled\nKafka transport: compiled")
    assert images.run(image, "--version", user="1000680000:0").endswith(
        "Avro decoder: compiled\nKafka transport: compiled"
    )


def test_the_demo_needs_only_a_writable_tmp(images, image):
    with images.read_only(image, "demo", tmp=True) as container:
        assert container.wait(300) == 0, container.output
        assert "the true temperature of 17,520 of the 17,520 hours" in " ".join(container.output.split())

    # Any user may write to /tmp, so this shows that the root is really read-only.
    with images.read_only(image, "demo") as container:
        assert container.wait(300) == 3
        assert "No usable temporary directory" in container.output


def test_a_gate_runs_unprivileged_with_nothing_writable_and_stops_cleanly(images, image, stream):
    stream.create().send(readings([1, 2, 500]))
    stream.folder.chmod(0o755)
    port = free_port()
    env = {
        "GATEKEEPER_BOOTSTRAP_SERVERS": stream.kafka.bootstrap,
        "GATEKEEPER_SCHEMA_REGISTRY": stream.registry.url,
        "GATEKEEPER_LISTEN": f"127.0.0.1:{port}",
    }

    with images.read_only(image, "run", "/contracts", env=env, contracts=stream.folder) as container:
        container.wait_for(lambda: web.answers_ok(port, "/readyz"), 90, "/readyz")
        container.wait_for(stream.quarantined, 60, "the verdicts")
        status = Path(f"/proc/{first_process(container)}/status").read_text()
        os.kill(first_process(container), signal.SIGTERM)
        assert container.wait() == 0, container.output

    assert re.search(r"^Uid:\s+10001\s", status, re.MULTILINE)
    assert re.search(r"^CapEff:\s+0+$", status, re.MULTILINE)
    assert (len(stream.validated()), reasons(stream.quarantined())) == (2, ["out_of_range"])
    assert '"stopped"' in container.output


def test_the_build_fails_when_the_decoder_does_not_compile(images, image, tmp_path):
    """The copy has the checkout's own compiled decoder too, which must not pass for the image's."""
    shutil.copytree(ROOT / "gatekeeper", tmp_path / "gatekeeper")
    for file in filter(Path.is_file, ROOT.iterdir()):
        shutil.copy(file, tmp_path)
    (tmp_path / "gatekeeper/formats/avro/c/walk.c").write_text("#error This does not compile.\n")

    with pytest.raises(ChildProcessError, match=r"Avro decoder: fastavro \(the compiled one was not built"):
        images.build(tmp_path, "localhost/broken")
