PYTHON ?= python3
DATA ?= ../shared/data
PIP = -m pip install --quiet --disable-pip-version-check -c constraints.txt
BIN = .venv/bin
COMPILED = setup.py $(shell grep -rl --include='*.py' '^\# cython:' agent) $(shell find agent -name '*.pxd')
TEST_PACKAGES = gcc mosquitto iproute2 nftables ethtool openvswitch-switch nginx-light softflowd systemd \
	util-linux mosquitto-clients openssl strace tshark qemu-user musl binutils libc6-arm64-cross libc6-armhf-cross
BENCH_PACKAGES = softflowd nfdump goaccess time iproute2 ethtool
# One thread, since sums in another order change the last bits of a model.
TRAIN = OMP_NUM_THREADS=1 $(BIN)/quickthorn train $(DATA)/captures/labels.yaml --leave-out mqttset

.PHONY: demo sdn-demo test lint models wheels bench clean

demo: .venv-demo/ready ## Replay a synthetic home network to a broker on loopback
	.venv-demo/bin/quickthorn demo

sdn-demo: .venv/ready ## Two-stage detection on Open vSwitch, in network namespaces. Needs root
	tools/install-packages mosquitto iproute2 ethtool openvswitch-switch
	$(BIN)/python -m tools.sdn_demo

test: lint ## Lint, types and tests. QUICKTHORN_DATA=FOLDER adds the tests on real data
	tools/install-packages $(TEST_PACKAGES)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist worksteal -q -rs --durations 10

lint: .venv/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check --quiet
	$(BIN)/mypy

models: .venv/ready ## Train the shipped bundles. mqttset's licence allows tests only
	$(TRAIN) --learner xgboost -o firmware_models/default.qtm
	$(TRAIN) --learner xgboost --exported -o firmware_models/records.qtm
	$(TRAIN) --learner xgboost --input packet -o firmware_models/packet.qtm

wheels: .venv/ready ## Wheels for x86_64 and aarch64, in dist/
	$(BIN)/python tools/build_wheels.py

bench: .venv/ready ## Time the agent and the predictor beside their peers
	tools/install-packages $(BENCH_PACKAGES)
ifneq ($(wildcard $(DATA)),)
	$(BIN)/quickthorn train $(DATA)/tables/cicids2017_improved/*.gz --learner cart -o .venv/cic.qtm
	$(BIN)/python benchmarks/agent.py --real $(DATA)/captures/labels.yaml --model .venv/cic.qtm
	$(BIN)/python benchmarks/weblog.py $(DATA) --only speed
else
	$(BIN)/python benchmarks/agent.py
endif
	if [ "$$(id -u)" = 0 ]; then $(BIN)/python benchmarks/live.py; fi
	$(BIN)/python benchmarks/predictor.py
	$(BIN)/python benchmarks/collector.py

clean:
	rm -rf .venv .venv-demo build dist *.egg-info
	find agent -name '*.so' -delete

.venv/ready: pyproject.toml constraints.txt tests/requirements.txt $(COMPILED)
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP) -e '.[train,cluster,sdn,demo]' -r tests/requirements.txt
	touch $@

.venv-demo/ready: pyproject.toml constraints.txt $(COMPILED)
	@echo "Installing Quickthorn into .venv-demo, which takes a minute or two ..."
	@$(PYTHON) -m venv .venv-demo
	@.venv-demo/bin/python $(PIP) -e '.[demo]'
	@touch $@
