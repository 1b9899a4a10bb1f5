"""The chart and the sidecar on a real API server, under Kubernetes' own controllers. No container runs."""

import copy
import re
import shutil
import time
from pathlib import Path

import pytest

from tests.deploy.chart import (
    CHART,
    CONTRACT,
    EVERYTHING,
    EXISTING,
    LEAST,
    ROOT,
    SIGNED_IN,
    documents,
    one,
    template_of,
)
from tests.servers.kubernetes import PROGRAMS, Kubernetes
from tests.support.waiting import wait_until

RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
GATES = ["rides-gatekeeper-0", "rides-gatekeeper-1"]


@pytest.fixture(scope="module")
def cluster(tool):
    for name in PROGRAMS:
        tool(name)
    with Kubernetes("statefulset", "disruption", "endpointslice") as server:
        definitions = f"--filename={Path(__file__).with_name('crds.yaml')}"
        for command in (["create"], ["wait", "--for=condition=Established"]):
            done = server.kubectl(*command, definitions)
            assert done.returncode == 0, done.stderr
        yield server


@pytest.fixture(scope="module")
def namespace(cluster):
    metadata = {"name": "streams", "labels": RESTRICTED}
    cluster.ask("create", "--filename=-", given=[{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}])
    return "--namespace=streams"


@pytest.fixture
def objection(cluster, namespace):
    """Gives what the API server has against some objects, which is nothing if it would take them all."""

    def ask(objects):
        flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-"]
        done = cluster.kubectl("create", namespace, *flags, given=objects)
        assert bool(done.returncode) == bool(done.stderr), done.stderr
        return done.stderr

    return ask


def test_every_part_is_valid_and_meets_the_restricted_profile(helm, objection):
    objects = helm.render(EVERYTHING, SIGNED_IN, release="all")
    scaled = one(objects, "ScaledObject")["spec"]
    autoscaler = {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "all"},
        "spec": {"scaleTargetRef": scaled["scaleTargetRef"], "maxReplicas": scaled["maxReplicaCount"]}
        | scaled["advanced"]["horizontalPodAutoscalerConfig"],
    }
    assigned_ids = {"podSecurityContext": dict.fromkeys(["runAsUser", "runAsGroup", "fsGroup"])}
    others = helm.render(EXISTING, assigned_ids, {"gate": {"shadow": True}}, release="r" * 53)
    sidecar = documents((ROOT / "examples/sidecar.yaml").read_text())

    assert len(objects) == 14
    assert objection([*objects, autoscaler, *others, *sidecar]) == ""


def test_the_api_server_would_notice_a_mistake(helm, objection):
    objects = helm.render(EVERYTHING, release="wrong")
    misspelt, unselected, privileged = ([copy.deepcopy(one(objects, "StatefulSet"))] for _ in range(3))
    template_of(misspelt)["spec"]["terminationGracePeriod"] = 40
    template_of(unselected)["metadata"]["labels"] = {}
    del template_of(privileged)["spec"]["containers"][0]["securityContext"]
    one(objects, "ScaledObject")["spec"]["maxReplicas"] = 3

    said = objection([*misspelt, *unselected, *privileged, one(objects, "ScaledObject")])

    assert 'unknown field "spec.template.spec.terminationGracePeriod"' in said
    assert "`selector` does not match template `labels`" in said
    assert 'would violate PodSecurity "restricted' in said
    assert 'unknown field "spec.maxReplicas"' in said


def test_a_console_with_the_default_strategy_upgrades_to_one_that_has_no_second_pod(helm, cluster, tmp_path):
    """The API server fills in `rollingUpdate` by itself, and refuses that beside the type Recreate."""
    earlier = shutil.copytree(CHART, tmp_path / "chart")
    template = earlier / "templates/console.yaml"
    template.write_text(re.sub(r"(?m)^  strategy:.*\n", "", template.read_text()))
    where = [f"--kubeconfig={cluster.kubeconfig}", "--namespace=default"]

    def strategy_after(chart):
        command = ["upgrade", "--install", "applied", chart, "--server-side=true", *where]
        done = helm.run(*command, values=[LEAST, {"console": {"enabled": True}, "replicas": 0}])
        assert done.returncode == 0, done.stderr
        return cluster.ask("get", where[1], "deployment/applied-gatekeeper-console")["spec"]["strategy"]

    assert [strategy_after(chart)["rollingUpdate"]["maxSurge"] for chart in (earlier, CHART)] == ["25%", 0]


class Release:
    """The test stands in for the kubelets, by saying whether each pod is ready."""

    def __init__(self, helm, cluster, namespace):
        self._helm, self._cluster, self._namespace = helm, cluster, namespace

    def upgrade(self, *values):
        where = [f"--kubeconfig={self._cluster.kubeconfig}", self._namespace]
        done = self._helm.run("upgrade", "--install", "rides", CHART, *where, values=[LEAST, *values])
        assert done.returncode == 0, done.stderr

    def get(self, *what):
        return self._cluster.ask("get", self._namespace, *what)

    def wait_for_tags(self, *tags):
        def found():
            pods = self.get("pods")["items"]
            return {pod["metadata"]["name"]: pod["spec"]["containers"][0]["image"].split(":")[1] for pod in pods}

        expected = dict(zip(GATES, tags, strict=True))
        wait_until(lambda: found() == expected, 60, f"pods with the tags {tags}")

    def report(self, pod, ready):
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": "2020-01-01T00:00:00Z"}
        status = {"phase": "Running", "podIP": f"192.0.2.{GATES.index(pod) + 1}", "conditions": [condition]}
        patch = ["--subresource=status", "--type=merge", "--patch-file=/dev/stdin"]
        self._cluster.ask("patch", self._namespace, "pod", pod, *patch, given=[{"status": status}])

    def published(self):
        """The pods that their Service lists although they do not serve."""
        found = [each for part in self.get("endpointslices")["items"] for each in part["endpoints"] or ()]
        listed = {"ready": True, "serving": False, "terminating": False}
        return sorted(each["hostname"] for each in found if each["conditions"] == listed)

    def may_evict(self, pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        path = f"/api/v1/namespaces/streams/pods/{pod}/eviction?dryRun=All"
        done = self._cluster.kubectl("create", "--raw", path, "--filename=-", given=[eviction])
        assert done.returncode == 0 or "disruption budget" in done.stderr, done.stderr
        return done.returncode == 0


def test_an_outage_stalls_a_rollout_but_neither_scraping_nor_a_drain(helm, cluster, namespace):
    release, as_saved = Release(helm, cluster, namespace), "\ufeff" + CONTRACT.replace("\n", " \r\n")
    release.upgrade({"image": {"tag": "old"}, "contracts": {"files": {"rides.yaml": as_saved}}})
    release.wait_for_tags("old", "old")
    assert release.get("configmap", "rides-gatekeeper-contracts")["data"] == {"rides.yaml": as_saved}

    release.report(GATES[0], ready=True)
    release.report(GATES[1], ready=False)
    wait_until(lambda: release.get("pdb", "rides-gatekeeper")["status"]["currentHealthy"] == 1, 30, "the budget")
    assert not release.may_evict(GATES[0])

    release.report(GATES[0], ready=False)
    wait_until(lambda: release.get("pdb", "rides-gatekeeper")["status"]["currentHealthy"] == 0, 30, "the budget")
    assert release.may_evict(GATES[0])
    wait_until(lambda: release.published() == GATES, 30, "both unready gates to be in their Service")

    release.upgrade({"image": {"tag": "bad"}})
    release.wait_for_tags("old", "bad")
    time.sleep(1)
    release.wait_for_tags("old", "bad")

    # The pod that never became ready is replaced without anyone deleting it.
    release.upgrade({"image": {"tag": "new"}})
    release.wait_for_tags("old", "new")
    release.report(GATES[1], ready=True)
    release.wait_for_tags("new", "new")
