SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.ONESHELL:
.SILENT:
.NOTPARALLEL:
.PHONY: help demo bench test test-backends test-guest simulate mutants sweep e2e lint build dist manifests root provider toolchain own-target test-python lint-tools

# Builds and downloads stay out of the checkout. As the XDG specification says, a relative path is ignored.
export HAWSER_CACHE := $(if $(filter /%,$(firstword $(XDG_CACHE_HOME))),$(XDG_CACHE_HOME),$(HOME)/.cache)/hawser
export CARGO_TARGET_DIR := $(or $(CARGO_TARGET_DIR),$(HAWSER_CACHE)/target)

# Each cluster test runs a control plane of its own: one a core, and no more than fit in a laptop's memory.
export RUST_TEST_THREADS ?= $(shell cores=$$(nproc); echo $$((cores < 6 ? cores : 6)))

# Tests poll with errors that mean "not yet". A backtrace of each is slow, and buries the message.
export RUST_LIB_BACKTRACE ?= 0

PYTHON ?= python3
PROVIDER ?= aws

help: ## List these targets
	awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-13s %s\n", $$1, $$2 }' Makefile

demo: provider build ## Take volumes through their life on a local cluster; PROVIDER=aws|azure|gce, KEEP=1 leaves it running
	exec "$$CARGO_TARGET_DIR/debug/hawser-demo" --provider $(PROVIDER) $(if $(filter-out 0,$(KEEP)),--keep)

test: export HAWSER_TEST_PYTHON = $(HAWSER_CACHE)/python-test/bin/python
test: test-python build ## Run every test that needs no root
	PYTHON="$(PYTHON)" tests/suites.sh

bench: own-target ## Measure a release build; ONLY=burst,idle picks workloads, PEERS=<folder> runs a vendor's controller too
	cargo build --locked --release --workspace --bins
	exec "$$CARGO_TARGET_DIR/release/hawser-bench" $(ONLY) $(if $(PEERS),--peers "$(PEERS)") $(ARGS)

simulate: own-target ## Check the safety rules under random work and faults; SEEDS=10000, FROM=0, or REPLAY=<seed> for its trace
	cargo run --locked --quiet --package hawser-simulation --profile simulate -- \
	  $(if $(REPLAY),--replay $(REPLAY),--seeds $(or $(SEEDS),10000) --from $(or $(FROM),0))

mutants: own-target ## Break each safety rule in turn, and see that the simulation notices
	mocks/simulation/mutants/run.sh

sweep: build ## Interrupt the controller at every write and cloud change, on each cloud; make test runs a sample
	HAWSER_SWEEP=all cargo test --locked --workspace --test sweep -- --nocapture --test-threads 3

# These mostly wait.
e2e: export RUST_TEST_THREADS = 4
e2e: root build ## As root: test the node plugin on loop devices, and the image and the chart on real kubelets
	tests/suites.sh e2e plugin

test-backends: root build ## As root: test the providers against Ceph, Cinder and govmomi's vCenter simulator
	PYTHON="$(PYTHON)" tests/suites.sh backends

test-guest: root build ## As root: mount SMB, NFS and Ceph RBD on a real kernel in QEMU
	cargo test --locked --workspace --test guest -- --nocapture

lint: lint-tools own-target ## Check formatting, and lint Rust, Python and shell
	tools="$$HAWSER_CACHE/python-lint/bin"
	cargo fmt --all --check
	for mutant in mocks/simulation/mutants/*.patch; do git apply --check "$$mutant"; done
	"$$tools/ruff" check --no-cache
	"$$tools/ruff" format --no-cache --check
	find . \( -name .git -o -name target \) -prune -o -type f \( -name '*.sh' -o -perm -u+x \) \
	  -exec awk 'FILENAME ~ /\.sh$$/ || /^#!.*[\/ ](ba)?sh( |$$)/ { print FILENAME } { nextfile }' {} + |
	  xargs -r -d '\n' "$$tools/shellcheck"
	cargo clippy --locked --workspace --all-targets -- -D warnings

# Always the whole workspace: fewer packages mean other features, and a second build of the EC2 SDK.
build: own-target ## Build hawser and the mock programs
	cargo build --locked --workspace --bins

# Only the one package, so that the binary has none of the tests' features.
dist: own-target ## Pack the binary, the manual and the chart, with checksums; DIST=<folder>
	cargo build --locked --release --package hawser
	deploy/dist.sh "$$CARGO_TARGET_DIR/release/hawser" "$(or $(DIST),dist)"

manifests: ## Render deploy/manifests and deploy/rbac.yaml from the chart
	deploy/render.sh

# These two come before a build that may take minutes.
root:
	((EUID == 0)) || { echo 'make $(MAKECMDGOALS) needs root, for namespaces, mounts and loop devices: see docs/testing.md' >&2; exit 1; }

provider:
	$(if $(and $(filter 1,$(words $(PROVIDER))),$(filter aws azure gce,$(PROVIDER))),:,\
	  $(error PROVIDER is "$(PROVIDER)", but must be aws, azure or gce))

toolchain:
	command -v cargo >/dev/null || { echo "cargo is missing: install Rust from https://rustup.rs" >&2; exit 1; }
	compiler=$${CC:-cc}
	command -v "$${compiler%% *}" >/dev/null || {
	  echo "The C compiler ($$compiler) is missing: install build-essential (Debian, Ubuntu) or gcc" >&2
	  exit 1
	}

# Cargo tells our crates apart by relative path and judges them by modification time, so it would take another
# checkout's build for this one's. Dependencies are safe to share, and are kept.
own-target: toolchain
	owner="$$CARGO_TARGET_DIR/checkout"
	if [[ ! -f $$owner || $$(<"$$owner") != "$$(pwd -P)" ]]; then
	  if [[ -d $$CARGO_TARGET_DIR/debug ]]; then cargo clean --locked --quiet --workspace; fi
	  if [[ -d $$CARGO_TARGET_DIR/release ]]; then cargo clean --locked --quiet --workspace --release; fi
	  if [[ -d $$CARGO_TARGET_DIR/simulate ]]; then cargo clean --locked --quiet --workspace --profile simulate; fi
	  mkdir -p "$$CARGO_TARGET_DIR"
	  # Cargo marks the folder as a cache only if it creates it.
	  echo 'Signature: 8a477f597d28d172789f06886806bc55' >"$$CARGO_TARGET_DIR/CACHEDIR.TAG"
	  pwd -P >"$$owner"
	fi

test-python:
	$(call virtualenv,python-test,tests/requirements.txt)

lint-tools:
	$(call virtualenv,python-lint,.ci/lint-requirements.txt)

# Makes the environment $(1) in the cache match the requirements file $(2). A copy of that file goes in last,
# so an interrupted install is made again.
define virtualenv
venv="$$HAWSER_CACHE/$(1)"
mkdir -p "$$HAWSER_CACHE"
exec 9>"$$venv.lock"
flock 9
if cmp -s $(2) "$$venv/requirements.txt" && "$$venv/bin/python" -c 'import pip' 2>/dev/null; then exit; fi
command -v "$(PYTHON)" >/dev/null || { echo "$(PYTHON) is missing: install Python 3.10 or later" >&2; exit 1; }
"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 10))' || {
  echo "$(PYTHON) is too old: set PYTHON to Python 3.10 or later" >&2
  exit 1
}
"$(PYTHON)" -c 'import ensurepip, venv' 2>/dev/null || {
  echo "$(PYTHON) cannot make virtual environments: install python3-venv (Debian, Ubuntu)" >&2
  exit 1
}
echo "Installing $(2) into $$venv"
rm -rf "$$venv"
"$(PYTHON)" -m venv "$$venv"
"$$venv/bin/python" -m pip install --quiet --disable-pip-version-check --requirement $(2)
cp $(2) "$$venv/requirements.txt"
endef
