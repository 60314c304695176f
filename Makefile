# docs/lab.md describes each target.

BENCHES := xdp detector leases
# Those in tests/benches/lab, which run the real daemon in the lab.
LAB_BENCHES := changes console dns drill failures fairness fleet floods veth writers
FUZZ_TARGETS := frames captures peers evidence
FUZZ_SECONDS := 600

CARGO := scripts/cargo.sh
ROOT_CARGO := $(CARGO) --run-as-root
TARGET := $(or $(CARGO_TARGET_DIR),target)
ifneq ($(wildcard ../shared/data),)
export GLACIS_CORPUS ?= $(abspath ../shared/data)
endif

.PHONY: run test build-tests lint ebpf package fuzz bench bench-tools
# A benchmark needs the computer to itself, and apt runs one at a time.
.NOTPARALLEL:

run:
	@scripts/install.sh build $(if $(filter 0,$(shell id -u)),lab)
	$(CARGO) build --locked --workspace --bin glacis --bin glacis-lab
	@$(TARGET)/debug/glacis-lab

test: build-tests
	@scripts/install.sh lab test console guests
	scripts/test.sh $(ONLY)

build-tests:
	@scripts/install.sh build
	$(CARGO) build --locked --workspace --bins --tests

lint:
	@scripts/install.sh build lint ebpf console
	$(CARGO) fmt --all --check
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck --external-sources
	npm --prefix console run --silent lint
	tools=$$(scripts/python-tools.sh) && "$$tools/ruff" check --no-cache crates && "$$tools/ruff" format --no-cache --check crates
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	ebpf/build.sh --clippy
	ebpf/build.sh --check

ebpf:
	@scripts/install.sh build ebpf
	ebpf/build.sh

package:
	@scripts/install.sh build package
	$(CARGO) build --locked --release --package glacis
	$(CARGO) build --locked --release --package glacis-attest
	deploy/package.sh $(TARGET)/release $(TARGET)/debian

fuzz:
	$(if $(filter-out $(FUZZ_TARGETS),$(ONLY)),$(error no fuzz target is called "$(ONLY)"; there are: $(FUZZ_TARGETS)))
	@scripts/install.sh build fuzz
	scripts/fuzz.sh $(FUZZ_SECONDS) $(or $(ONLY),$(FUZZ_TARGETS))

ALL_BENCHES = $(BENCHES) $(LAB_BENCHES)
ifneq ($(filter bench,$(MAKECMDGOALS)),)
ifneq ($(filter-out $(ALL_BENCHES),$(ONLY)),)
$(error no benchmark is called "$(ONLY)"; there are: $(ALL_BENCHES))
endif
endif

bench: $(addprefix bench-,$(or $(ONLY),$(ALL_BENCHES)))

bench-tools:
	@scripts/install.sh build lab test bench console

$(addprefix bench-,$(BENCHES)): bench-%: bench-tools
	$(ROOT_CARGO) bench --locked --workspace --bench $*

$(addprefix bench-,$(LAB_BENCHES)): bench-%: bench-tools
	$(CARGO) build --locked --release --workspace --bin glacis --bench lab
	$(ROOT_CARGO) bench --locked --workspace --bench lab -- $*
