CARGO ?= cargo
CAPDOCK = $(CARGO) run --quiet --
# The version that the tests name, and the one that the upgrade journey starts from.
KUBERNETES = v1.34.3
PREVIOUS_KUBERNETES = v1.33.4
# Real clusters take turns: several at once would starve a small machine.
JOURNEYS = $(CARGO) test --test e2e -- --test-threads=1 --ignored
ON_EVERY_ENGINE = quick_start application:: host:: snapshot::
# A test mostly waits for the daemon, so a small machine can run more of them than it has cores.
export RUST_TEST_THREADS ?= 4
# The tests keep API servers busy, and do not mind their memory.
test e2e e2e-kind conformance soak soak-slice upstream-e2e: export CAPDOCK_API_GOGC ?= 200
# A folder with the answers of Cluster API itself, and a program `check` that compares ours with them.
CONFORMANCE ?= ../shared/conformance
# Chooses the sample of crashes and the slice of the soak. It comes from the commit's files, so a rebase keeps it.
SEED ?= $(shell printf %d 0x$$(git rev-parse --short 'HEAD^{tree}' 2>/dev/null || echo 1))
SCRIPTS = $(shell grep -rlE '^\#(!/| shellcheck )' .ci hack images src)

.PHONY: help run images journey-images test e2e e2e-kind e2e-engines e2e-vm conformance upstream-e2e soak soak-slice bench lint

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile

run: ## Create a cluster of one control-plane node and one worker
	$(CARGO) run -- up

images: ## Pull or build the images that the tests need
	$(CARGO) build
	$(CAPDOCK) image build --kubernetes-version $(KUBERNETES)

journey-images: images
	$(CAPDOCK) image build --kubernetes-version $(PREVIOUS_KUBERNETES) --registry

test: images ## Run the unit and integration tests, a sample of crashes, and the quick start on real containers
	CAPDOCK_CRASH_SEED=$${CAPDOCK_CRASH_SEED:-$(SEED)} $(CARGO) test
	$(JOURNEYS) quick_start

e2e: journey-images ## Run the journeys on real containers; needs kind and kubectl; ONLY=word or SKIP=word picks some
	released=$$(hack/released) && CAPDOCK_TEST_RELEASED=$$released $(JOURNEYS) $(ONLY) $(addprefix --skip ,soak_ $(SKIP))

e2e-kind: images ## Run only the journeys whose management cluster kind makes
	$(JOURNEYS) kind --skip soak_

e2e-engines: ## Run the main journeys on the newest Docker, on Podman, and on an engine that is elsewhere; needs root
	hack/beds/engine docker kind-node $(JOURNEYS) --skip soak_ $(ON_EVERY_ENGINE)
	hack/beds/engine podman node $(JOURNEYS) --skip soak_ $(ON_EVERY_ENGINE)
	hack/beds/engine docker kind-node --remote $(JOURNEYS) quick_start

e2e-vm: ## Run the journeys that need a virtual machine; needs root and kubectl; ONLY=reboot|rootless|remote picks one
	journeys=$$($(CARGO) test --test e2e --no-run 2>&1 | tee -a /dev/stderr | sed -n 's/^ *Executable .*(\(.*\))$$/\1/p') && \
	  hack/e2e-vm "$${CARGO_TARGET_DIR:-target}/debug/capdock" "$$journeys" $(ONLY)

conformance: images ## Compare schemas, admission, conversion and templates with upstream's; needs kubectl and Python
	hack/conformance "$${CARGO_TARGET_DIR:-target}/debug/capdock" $(CONFORMANCE)/check

upstream-e2e: images ## Run Cluster API's own e2e suite; needs CAPI=CHECKOUT and BIN=FOLDER; ONLY=word picks some specs
	hack/upstream-e2e "$${CARGO_TARGET_DIR:-target}/debug/capdock" '$(CAPI)' '$(BIN)' '$(ONLY)'

soak: journey-images ## Run what takes too long for CI: full-size tests, rarer journeys, a crash at every distinct write
	$(CARGO) test --test integration -- --ignored
	$(JOURNEYS) soak_
	$(CARGO) test --test crash -- --ignored --nocapture

soak-slice: journey-images ## Run the few soak tests that this commit chooses; SEED=number replays a choice
	hack/soak-slice '$(SEED)'

bench: journey-images ## Measure speed and memory, and write docs/performance.md; needs kind; ONLY=real|sizes|simulated|scale
	$(CARGO) bench --profile dist --bench targets -- $(ONLY)

lint: ## Check formatting, and run Clippy, ShellCheck and actionlint
	$(CARGO) fmt --check
	$(CARGO) clippy --all-targets -- --deny warnings
	shellcheck --external-sources $(SCRIPTS)
	hack/lint-workflows
