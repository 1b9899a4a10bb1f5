# The `gatekeeper` command, with the compiled decoder, every extra, and the versions that requirements.txt pins.

# Any image of Debian's family whose python3 is 3.11 or newer, and has venv and its headers.
ARG BASE=docker.io/library/python:3.13-slim-bookworm

FROM ${BASE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev tini
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1
WORKDIR /source

# Two environments, so that the one that ships holds neither pip nor setuptools.
# A private index goes in `--secret id=pip,src=pip.conf`, which no layer keeps.
COPY requirements.txt ./
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    python3 -m venv /opt/build \
    && python3 -m venv --without-pip /opt/gatekeeper \
    && /opt/build/bin/pip install setuptools==84.2.1 \
    && /opt/build/bin/pip --python /opt/gatekeeper/bin/python install \
        --only-binary :all: --no-deps --requirement requirements.txt

COPY pyproject.toml setup.py MANIFEST.in README.md ./
COPY gatekeeper gatekeeper
# The package installs even when its C does not compile, and is then only slower. An image must not.
RUN /opt/build/bin/pip wheel --verbose --no-index --no-deps --no-build-isolation --wheel-dir /wheel . \
    && /opt/build/bin/pip --python /opt/gatekeeper/bin/python install --quiet --no-index "$(echo /wheel/*.whl)[all]" \
    && /opt/gatekeeper/bin/gatekeeper --version | tee /wheel/version \
    && grep --quiet --line-regexp 'Avro decoder: compiled' /wheel/version \
    && grep --quiet --line-regexp 'Kafka transport: compiled' /wheel/version

FROM ${BASE}
LABEL org.opencontainers.image.title="kafka-gatekeeper" \
      org.opencontainers.image.description="A Kafka stream gate with a quarantine"
COPY --from=build /usr/bin/tini /usr/bin/tini
COPY --from=build /opt/gatekeeper /opt/gatekeeper
ENV PATH=/opt/gatekeeper/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    PYTHONDONTWRITEBYTECODE=1 \
    GATEKEEPER_LISTEN=0.0.0.0:9464
# A number, because Kubernetes cannot tell from a name that the user is not root.
USER 10001:10001
EXPOSE 9464 9465
# As process 1, Python would ignore a SIGTERM that comes while it is still importing.
ENTRYPOINT ["/usr/bin/tini", "--", "gatekeeper"]
CMD ["--help"]
