"""Runs a container's command and environment as a process, with its paths and addresses moved to this machine's."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.deploy.chart import ROOT
from tests.support.child import Child, free_port


class Containers:
    """`places` maps each path or address inside a container to the one that stands for it here."""

    def __init__(self, folder):
        self._folder = folder
        self.children = []
        self.places = {}

    def publish(self, port):
        """Give a container's port a free one on loopback."""
        local = free_port()
        self.places |= {f"{host}:{port}": f"127.0.0.1:{local}" for host in ("0.0.0.0", "127.0.0.1")}
        return local

    def start(self, arguments, environment):
        """`arguments` follow the image's entry point, which is `gatekeeper`."""
        command = [sys.executable, "-m", "gatekeeper", *map(self._moved, arguments)]
        assert not any("0.0.0.0" in word for word in command), f"a port was not published: {command}"
        env = {name: self._moved(value) for name, value in environment.items()}
        env |= {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
        log = self._folder / f"container-{len(self.children)}.log"
        self.children.append(Child(f"`{' '.join(arguments)}`", command, log, self._folder, env))
        return self.children[-1]

    def passes(self, health_check):
        """Whether a compose file's check, written for the image's Python, succeeds."""
        assert health_check[:2] == ["CMD", "python"]
        command = [sys.executable, *map(self._moved, health_check[2:])]
        return subprocess.run(command, env={}, capture_output=True, timeout=30).returncode == 0

    def mount(self, pod, container, sources):
        """Lay out a pod's volumes, or update them. `sources` has the data of each ConfigMap and Secret, by name."""
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        for mount in container["volumeMounts"]:
            assert "subPath" not in mount, "a kubelet never updates such a mount"
            if source := volumes[mount["name"]].get("configMap") or volumes[mount["name"]].get("secret"):
                data = sources[source.get("name") or source["secretName"]]
                files = {item["path"]: data[item["key"]] for item in source["items"]} if "items" in source else data
                self.places[mount["mountPath"]] = str(_project(files, self._folder / mount["name"]))

    def start_in_pod(self, pod, name, sources, pod_name):
        (container,) = (each for each in pod["containers"] if each["name"] == name)
        self.mount(pod, container, sources)

        def value_of(variable):
            match variable.get("valueFrom"):
                case {"fieldRef": {"fieldPath": "metadata.name"}}:
                    return pod_name
                case {"secretKeyRef": {"name": secret, "key": key}}:
                    return sources[secret][key]
            return variable["value"]

        return self.start(container["args"], {each["name"]: value_of(each) for each in container["env"]})

    def start_proxy(self, caddy, caddyfile):
        """Caddy, with the ports of its file moved to those that were published."""
        text = re.sub(
            r"(?m)^:(\d+)", lambda port: self.places[f"0.0.0.0{port[0]}"].removeprefix("127.0.0.1"), caddyfile
        )
        assert "bind 0.0.0.0" in text
        (file := self._folder / "Caddyfile").write_text(self._moved(text).replace("bind 0.0.0.0", "bind 127.0.0.1"))
        command, env = [str(caddy), "run", "--config", str(file)], {"HOME": str(self._folder)}
        self.children.append(Child("the proxy", command, self._folder / "proxy.log", self._folder, env))
        return self.children[-1]

    def _moved(self, text):
        return re.sub("|".join(map(re.escape, self.places)), lambda found: self.places[found[0]], text)


def _project(files, folder):
    """As a kubelet does: the files are in a hidden folder, behind links, and one link is swapped to change them all."""
    folder.mkdir(exist_ok=True)
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for path, text in files.items():
        (version / path).parent.mkdir(parents=True, exist_ok=True)
        (version / path).write_text(text)
    (folder / "..data_tmp").symlink_to(version.name)
    (folder / "..data_tmp").replace(folder / "..data")
    for entry in version.iterdir():
        if not (folder / entry.name).is_symlink():
            (folder / entry.name).symlink_to(f"..data/{entry.name}")
    return folder
