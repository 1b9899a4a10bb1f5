"""Three real Apache Kafka brokers, replicated as in production, each with a proxy before its clients' listener."""

import signal
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from confluent_kafka import ElectionType
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from tests.servers.broker import Broker, new_cluster_id
from tests.servers.metadata import Metadata, metadata_from
from tests.servers.proxy import Proxy
from tests.support.child import free_port
from tests.support.waiting import wait_until

NODES = (1, 2, 3)

_GROUPS, _TRANSACTIONS = "__consumer_offsets", "__transaction_state"
_TIMEOUT_S = 180
_PROPERTIES = {
    "inter.broker.listener.name": "DIRECT",
    "listener.security.protocol.map": "DIRECT:PLAINTEXT,PROXIED:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "unclean.leader.election.enable": "false",
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    # Leaders move only when a test moves them.
    "auto.leader.rebalance.enable": "false",
    # A broker that is gone is dropped, and one that is back catches up, without idle seconds.
    "broker.session.timeout.ms": 4000,
    "replica.fetch.backoff.ms": 100,
}


class Cluster:
    """Clients of `bootstrap` reach the brokers directly, and those of `proxied_bootstrap` through `proxies`.

    There is one group coordinator and one transaction coordinator, and they start on different brokers.
    """

    def __init__(self, properties: Mapping[str, object] | None = None) -> None:
        self._resources = ExitStack()
        self._folder = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="gatekeeper-cluster-")))
        self._frozen: set[int] = set()
        self.brokers: dict[int, Broker] = {}
        self.proxies: dict[int, Proxy] = {}
        controllers = {node: f"127.0.0.1:{free_port()}" for node in NODES}
        for node in NODES:
            direct, behind_proxy = free_port(), free_port()
            self.proxies[node] = proxy = self._resources.enter_context(Proxy(behind_proxy))
            own = f"DIRECT://127.0.0.1:{direct},CONTROLLER://{controllers[node]}"
            settings = {
                **_PROPERTIES,
                "node.id": node,
                "listeners": f"{own},PROXIED://127.0.0.1:{behind_proxy}",
                "advertised.listeners": f"{own},PROXIED://127.0.0.1:{proxy.port}",
                "controller.quorum.voters": ",".join(f"{each}@{where}" for each, where in controllers.items()),
                **(properties or {}),
            }
            self.brokers[node] = Broker(self._folder / str(node), direct, settings, heap_mb=384)
            self._resources.callback(self.brokers[node].kill)
        self.bootstrap = ",".join(f"127.0.0.1:{broker.port}" for broker in self.brokers.values())
        self.proxied_bootstrap = ",".join(f"127.0.0.1:{proxy.port}" for proxy in self.proxies.values())

    def __enter__(self) -> Self:
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(Broker.format, self.brokers.values(), [new_cluster_id()] * len(NODES)))
            for node in NODES:
                self.start(node)
            self.wait_whole()
            # Left to Kafka, these would appear at their first use, and on any broker.
            config = {"cleanup.policy": "compact", "compression.type": "producer"}
            self.create(NewTopic(_GROUPS, 1, replica_assignment=[[1, 2, 3]], config=config))
            self.create(NewTopic(_TRANSACTIONS, 1, replica_assignment=[[2, 3, 1]], config=config))
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def new_admin(self) -> AdminClient:
        """A client that has lived through no fault, and so has no stale idea of the cluster."""
        return AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})

    def create(self, topic: NewTopic) -> None:
        admin = self.new_admin()
        admin.create_topics([topic])[topic.topic].result(_TIMEOUT_S)
        self._wait_listed(topic.topic, topic.num_partitions)

    def create_topic(self, name: str, partitions: int = 1, config: Mapping[str, object] | None = None) -> None:
        settings = {key: str(value) for key, value in (config or {}).items()}
        self.create(NewTopic(name, partitions, len(NODES), config=settings))

    def grow_topic(self, name: str, partitions: int) -> None:
        admin = self.new_admin()
        admin.create_partitions([NewPartitions(name, partitions)])[name].result(_TIMEOUT_S)
        self._wait_listed(name, partitions)

    def start(self, node: int) -> None:
        """Returns at once. `wait_whole` waits until the broker has caught up."""
        # The first broker saves its loaded classes when it stops cleanly, which halves the time of each later start.
        archive = self._folder / "classes.jsa"
        if archive.exists():
            self.brokers[node].launch(f"-XX:SharedArchiveFile={archive}")
        else:
            self.brokers[node].launch(*[f"-XX:ArchiveClassesAtExit={archive}"] * (node == NODES[0]))

    def stop(self, node: int) -> None:
        """Shut down cleanly, which hands the broker's partitions over first."""
        self.brokers[node].stop()

    def kill(self, node: int) -> None:
        self.brokers[node].kill()
        self._frozen.discard(node)

    def freeze(self, node: int) -> None:
        self.brokers[node].signal(signal.SIGSTOP)
        self._frozen.add(node)

    def thaw(self, node: int) -> None:
        self.brokers[node].signal(signal.SIGCONT)
        self._frozen.discard(node)

    def elect_preferred_leaders(self) -> None:
        """Give each broker its partitions back, as a cluster does some minutes after a restart."""
        admin = self.new_admin()
        admin.elect_leaders(ElectionType.PREFERRED).result(_TIMEOUT_S)

    def metadata(self) -> Metadata:
        """As the first broker that answers has it."""
        return wait_until(lambda: next(filter(None, map(self._view, NODES)), None), _TIMEOUT_S, "a broker to answer")

    def leaders(self, topic: str) -> dict[int, int]:
        """The broker that leads each partition, or -1."""
        return {partition: replicas.leader for partition, replicas in self.metadata().topics[topic].items()}

    def group_coordinator(self) -> int:
        return self.leaders(_GROUPS)[0]

    def transaction_coordinator(self) -> int:
        return self.leaders(_TRANSACTIONS)[0]

    def whole(self) -> bool:
        """Whether all brokers are up and all replicas in sync. Each is asked, since one that was away knows less."""
        views = [self._view(node) for node in NODES]
        return all(view and view == views[0] and _is_whole(view) for view in views)

    def wait_whole(self) -> None:
        def whole() -> bool:
            # Through each broker, so that one which has exited ends the wait with its last words.
            for broker in self.brokers.values():
                broker.wait_for(broker.listens, _TIMEOUT_S, "Kafka to listen")
            return self.whole()

        wait_until(whole, _TIMEOUT_S, "the cluster to be whole")

    def wait_dropped(self, node: int) -> None:
        """Return once the other brokers have given this one up, and lead its partitions."""

        def dropped() -> bool:
            return all((view := self._view(each)) and node not in view.brokers for each in NODES if each != node)

        wait_until(dropped, _TIMEOUT_S, f"the cluster to drop broker {node}")

    def _view(self, node: int) -> Metadata | None:
        return None if node in self._frozen else metadata_from(self.brokers[node].port)

    def _wait_listed(self, topic: str, partitions: int) -> None:
        def listed() -> bool:
            return all((view := self._view(node)) and len(view.topics.get(topic, ())) == partitions for node in NODES)

        wait_until(listed, _TIMEOUT_S, f"every broker to list {topic}")


def _is_whole(view: Metadata) -> bool:
    return view.brokers == set(NODES) and all(
        replicas.leader > 0 and set(replicas.in_sync) == set(replicas.assigned)
        for partitions in view.topics.values()
        for replicas in partitions.values()
    )
