"""Builds the Dockerfile with buildah on a base that debootstrap makes, and runs the image. It needs root."""

import json
import os
import shlex
import shutil
import ssl
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

from tests.servers.java import cached
from tests.support.child import Child

_SUITE = "bookworm"
_BASE = "localhost/base"
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_LIMITS = ("--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024")
"""Buildah's own can be above what the machine allows."""


def missing_builder():
    if missing := [name for name in ("buildah", "debootstrap", "unshare") if not shutil.which(name)]:
        return f"{' and '.join(missing)} cannot be found"
    return "it is not run as root" if os.geteuid() else None


def _debootstrap(_, into):
    packages = "--include=python3,python3-venv,libpython3-dev,ca-certificates"
    subprocess.run(["debootstrap", "--variant=minbase", packages, _SUITE, into], check=True)


class Images:
    """A store of its own, in `folder`, that holds the base."""

    def __init__(self, folder):
        self._folder = folder
        base = self.buildah("from", "scratch")
        self.buildah("add", base, cached(f"debian-{_SUITE}", _debootstrap), "/")
        self.buildah("commit", "--rm", base, _BASE)

    def close(self):
        self.buildah("rm", "--all")
        self.buildah("rmi", "--all", "--force")

    def buildah(self, *arguments):
        """Gives what it prints, or raises ChildProcessError with that."""
        store = [f"--root={self._folder / 'store'}", f"--runroot={self._folder / 'run'}", "--storage-driver=overlay"]
        done = subprocess.run(["buildah", *store, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            raise ChildProcessError(done.stdout[-6000:] + done.stderr[-6000:])
        return done.stdout.strip()

    def build(self, context, name):
        # The build trusts what this machine does, so that it works behind a proxy with an authority of its own.
        (settings := self._folder / "pip.conf").write_text(f"[global]\ncert = {_CERTIFICATES}\n")
        trusted = ssl.get_default_verify_paths().cafile or _CERTIFICATES
        self.buildah(
            "build",
            "--layers",
            "--pull-never",
            "--isolation=chroot",
            *_LIMITS,
            f"--build-arg=BASE={_BASE}",
            f"--secret=id=pip,src={settings}",
            f"--volume={trusted}:{_CERTIFICATES}:ro",
            f"--tag={name}",
            context,
        )
        return name

    def files_of(self, image):
        return Path(self.buildah("mount", self.buildah("from", "--pull-never", image)))

    def run(self, image, *arguments, user=None):
        """Gives what the image prints under `buildah run`, which has no read-only root."""
        flags = ["--isolation=chroot", "--cap-drop=ALL", *([f"--user={user}"] if user else [])]
        container = self.buildah("from", "--pull-never", *_LIMITS, image)
        return self.buildah("run", *flags, container, "--", *self._config(image)["Entrypoint"], *arguments)

    @contextmanager
    def read_only(self, image, *arguments, env=None, tmp=False, contracts=None):
        """Much as `docker run --read-only --cap-drop ALL --security-opt no-new-privileges --network host` would."""
        config, root = self._config(image), self.files_of(image)
        uid, gid = config["User"].split(":")
        steps = [
            "mount -t proc proc proc",
            "mount -t tmpfs -o mode=755 tmpfs dev",
            "mknod -m 666 dev/null c 1 3",
            "mknod -m 666 dev/urandom c 1 9",
            *(["mount -t tmpfs tmpfs tmp"] if tmp else []),
            *(["mkdir contracts", f"mount -o bind,ro {shlex.quote(str(contracts))} contracts"] if contracts else []),
            "mount -o remount,bind,ro .",
            'exec chroot . "$@"',
        ]
        # The mounts and the processes are in namespaces of their own, and end with this command.
        command = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", " && ".join(steps), "sh"]
        command += ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups", "--no-new-privs"]
        command += ["--bounding-set=-all", *config["Entrypoint"], *arguments]
        variables = dict(each.split("=", 1) for each in config["Env"]) | (env or {})
        child = Child("the container", command, self._folder / f"{uuid.uuid4()}.log", root, variables)
        try:
            yield child
        finally:
            child.kill()

    def _config(self, image):
        return json.loads(self.buildah("inspect", "--type=image", image))["OCIv1"]["config"]


def first_process(container):
    """The id, out here, of the process that has the id 1 inside."""
    return int(Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text())
