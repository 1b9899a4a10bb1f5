# Each target builds the environment that it needs, in .venv. PYTHON names the interpreter that builds it.

PYTHON ?= python3
UV ?= uv
# Most of the slow tests wait for a broker, so more workers than cores still pay. Each starts its own broker.
WORKERS ?= 4
FUZZ_SECONDS ?= 300

VENV := .venv
BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
LOWEST := .cache/lowest
LOWEST_TESTS := tests/cli/test_main.py tests/cli/test_lint.py tests/contract/test_diagnostics.py tests/contract/test_loading.py \
	tests/files/test_avro_files.py tests/api/test_to_pandera.py tests/judge/records/test_uniqueness.py \
	tests/formats/json/test_schemas.py tests/formats/protobuf/test_values.py tests/kafka/test_msk_iam.py \
	tests/docs/test_runbooks.py tests/demo/test_registry.py tests/console/access/test_openid.py \
	tests/demo/test_demo.py::test_the_demo_stops_each_mistake_repairs_it_and_can_be_kept_running \
	tests/surface/test_surface.py::test_flags_contract_keys_python_names_and_the_commands_on_files_are_as_released
TRANSPORT_TESTS := $(patsubst %,tests/gate/test_%.py,crashes records loop loop_faults large_records lost_topics)
COMPILE := $(UV) pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header --no-annotate

.PHONY: help demo test test-quick test-cluster test-fastavro test-python-transport sanitize test-package test-image test-upgrade test-systems test-lowest chaos soak fuzz bench bench-scale bench-detection bench-events bench-limits bench-start bench-summary bench-console kafka docs screenshot lock

help:
	@echo "make demo             watch the gate stop bad records; needs only Python 3.11 or newer"
	@echo "make test             run the linters and the tests; those on real servers need Java 17 and Maven"
	@echo "make test-quick       run the tests that need only Python and are quick, in about a minute"
	@echo "make test-cluster     restart, kill and start things on three brokers, for a few minutes"
	@echo "make test-fastavro    run the tests that decode Avro again, without the compiled decoder"
	@echo "make test-python-transport  run the gate's tests on real Kafka again, without the compiled transport"
	@echo "make sanitize         run the compiled transport's tests under AddressSanitizer, UBSan and ThreadSanitizer; needs gcc"
	@echo "make test-package     install the last commit as a wheel, an sdist and a git URL on Python 3.11 to 3.13"
	@echo "make test-image       build the Dockerfile and run it; needs root, buildah and debootstrap"
	@echo "make test-upgrade     upgrade from the released commit and roll back, in mid-incident; needs the git history"
	@echo "make test-systems     run every command on every wire, with other projects' producers and MSK's login; needs Java"
	@echo "make test-lowest      run some tests on the lowest versions that pyproject.toml allows"
	@echo "make chaos            strike gates, three brokers and their links; check every record and time each recovery"
	@echo "make soak             measure memory over 10 million records and 300 partitions, and state traffic"
	@echo "make fuzz             fuzz the frames, JSON, Protobuf and the compiled decoder, each for FUZZ_SECONDS (300); needs clang"
	@echo "make bench            measure the gate on a real broker, beside a bare copy and its peers; needs Linux and a JDK"
	@echo "make bench-scale      measure run, check, learn and fixtures at ten times the fields and the rows; needs Linux"
	@echo "make bench-detection  measure the drift checks on the streams in GATEKEEPER_TEST_DATA (../shared)"
	@echo "make bench-events     play faults and a sale on a live topic, and handle them with the commands; needs Java"
	@echo "make bench-start      time the start of 50 idle contracts in one process"
	@echo "make bench-limits     give the commands input just past each limit, under a cap of 2 GB and 10 s; needs Linux"
	@echo "make bench-summary    time a summary of 1,000,000 quarantined records"
	@echo "make bench-console    time the console's pages with 1,000,000 quarantined records, and with 200 contracts"
	@echo "make kafka            run a Kafka broker and a schema registry on loopback until Ctrl-C"
	@echo "make docs             generate the reference for commands, metrics, headers and codes again"
	@echo "make screenshot       draw the manual's pictures of the console again; needs Chromium"
	@echo "make lock             pin the dependencies again after a change to pyproject.toml; needs uv"

demo: $(VENV)/runtime.stamp
	@$(BIN)/gatekeeper demo

test: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder

test-quick: $(VENV)/dev.stamp
	$(BIN)/pytest --quick --quiet --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

# Three brokers take both cores of a small machine, so nothing runs beside them.
test-cluster: $(VENV)/dev.stamp
	CI=true $(BIN)/pytest --verbose tests/chaos/check_cluster.py tests/chaos/check_workers.py $(ARGS)

# The two files left out choose their decoders themselves.
test-fastavro: $(VENV)/dev.stamp
	GATEKEEPER_DECODER=fastavro $(BIN)/pytest tests/formats tests/judge tests/files/test_avro_files.py \
		--ignore tests/formats/avro/test_both_decoders.py --ignore tests/formats/avro/test_build.py

# tests/kafka/compiled runs on both transports by itself, in `make test`.
test-python-transport: $(VENV)/dev.stamp
	GATEKEEPER_TRANSPORT=python CI=true $(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder \
		-m servers $(TRANSPORT_TESTS) $(ARGS)

sanitize: $(VENV)/dev.stamp
	$(BIN)/python -u -m tests.sanitize $(ARGS)

# Asked for by name, these fail where they lack a tool, as in CI.
test-package test-image: test-%: $(VENV)/dev.stamp
	CI=true $(BIN)/pytest --verbose tests/deploy/check_$*.py $(ARGS)

test-upgrade: $(VENV)/dev.stamp
	@$(BIN)/python -m tests.support.release
	CI=true $(BIN)/pytest --verbose tests/upgrade/check_upgrade.py tests/upgrade/check_traces.py $(ARGS)

test-systems: $(VENV)/dev.stamp
	CI=true $(BIN)/pytest --verbose $(wildcard tests/systems/check_*.py) $(ARGS)

# Between them these use every dependency, and none needs Java or outside data.
test-lowest: $(LOWEST)/stamp
	CI=true $(LOWEST)/bin/pytest -p no:cacheprovider $(LOWEST_TESTS) $(ARGS)

fuzz: $(VENV)/dev.stamp
	$(BIN)/python -m fuzz.frames $(FUZZ_SECONDS)
	$(BIN)/python -m fuzz.json_bodies $(FUZZ_SECONDS)
	$(BIN)/python -m fuzz.protobuf_bodies $(FUZZ_SECONDS)
	fuzz/run $(BIN)/python $(FUZZ_SECONDS)

chaos: $(VENV)/dev.stamp
	$(BIN)/python -u -m tests.chaos $(ARGS)

bench: $(VENV)/dev.stamp
	@$(BIN)/python -u -m benchmarks.loop $(ARGS)

bench-start: $(VENV)/dev.stamp
	$(BIN)/python -u -m benchmarks.start $(ARGS)

bench-scale: $(VENV)/dev.stamp
	@$(BIN)/python -u -m benchmarks.scale $(ARGS)

bench-limits: $(VENV)/dev.stamp
	$(BIN)/python -u -m benchmarks.limits $(ARGS)

bench-summary: $(VENV)/dev.stamp
	$(BIN)/python -m benchmarks.summary $(ARGS)

bench-console: $(VENV)/dev.stamp
	$(BIN)/python -u -m benchmarks.console $(ARGS)

soak: $(VENV)/dev.stamp
	$(BIN)/python -u -m benchmarks.soak $(ARGS)

kafka: $(VENV)/dev.stamp
	@$(BIN)/python -m tests.servers

bench-detection: $(VENV)/runtime.stamp
	@POLARS_MAX_THREADS=1 $(BIN)/python -m benchmarks.detection $(ARGS)

bench-events: $(VENV)/dev.stamp
	@$(BIN)/python -u -m benchmarks.events $(ARGS)

docs: $(VENV)/dev.stamp
	$(BIN)/python -m tools.reference
	$(BIN)/gatekeeper lint --json-schema > docs/contract.schema.json

screenshot: $(VENV)/dev.stamp
	$(BIN)/python -m tools.screenshot

# The second file is held to the first, so that users run the versions that the tests ran.
lock:
	$(COMPILE) --all-extras --output-file requirements-dev.txt
	$(COMPILE) --extra all --constraint requirements-dev.txt --output-file requirements.txt

# pip is the last thing that `venv` writes, so an interrupted or failed attempt is made again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Gatekeeper needs Python 3.11 or newer, but $(PYTHON) is $$($(PYTHON) --version 2>/dev/null || echo missing)."; \
		echo "Name another one, such as: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; } >&2
	$(PYTHON) -m venv $(VENV)

$(VENV)/runtime.stamp: requirements.txt
$(VENV)/dev.stamp: requirements-dev.txt
$(VENV)/runtime.stamp $(VENV)/dev.stamp: pyproject.toml setup.py $(wildcard gatekeeper/formats/avro/c/*.[ch] gatekeeper/kafka/compiled/c/*.[ch]) | $(BIN)/pip
	@echo "Installing $(filter %.txt,$^) into $(VENV)"
	@$(PIP_INSTALL) --requirement $(filter %.txt,$^)
	@$(PIP_INSTALL) --no-deps --editable .
	@touch $@

# Each direct dependency at its floor, and whatever those need at the newest that they allow.
$(LOWEST)/stamp: pyproject.toml tests/lowest.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python tests/lowest.py > $(LOWEST)/floors.txt
	$(LOWEST)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $(LOWEST)/floors.txt
	$(LOWEST)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --editable .
	@touch $@
