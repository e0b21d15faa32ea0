CARGO ?= cargo
# One build, in the dev profile, serves every target.
CAPDOCK = $(CARGO) run --quiet --
# The version that the upgrade journey starts from.
PREVIOUS_KUBERNETES = v1.33.4
# Real clusters take turns: several at once would starve a small machine.
JOURNEYS = $(CARGO) test --test e2e -- --test-threads=1 --ignored
SCRIPTS = $(shell grep -rlE '^\#(!/| shellcheck )' .ci images src $(wildcard hack))

.PHONY: help run images test e2e soak lint

help: ## List the targets
	@sed -n 's/^\([a-z0-9]*\):.*## /\1\t/p' Makefile

run: ## Create a cluster of one control-plane node and one worker
	$(CARGO) build
	$(CAPDOCK) up

images: ## Pull or build the images that a cluster needs
	$(CARGO) build
	$(CAPDOCK) image build

test: images ## Run the unit and integration tests, and the quick start on real containers
	$(CARGO) test
	$(JOURNEYS) quick_start

e2e: images ## Run every journey on real containers; ONLY=word or SKIP=word picks some
	$(CAPDOCK) image build --kubernetes-version $(PREVIOUS_KUBERNETES)
	$(JOURNEYS) $(ONLY) $(addprefix --skip ,$(SKIP))

soak: images ## Crash the daemon at every distinct write
	$(CARGO) test --test crash -- --ignored --nocapture

lint: ## Check formatting, and run Clippy and ShellCheck
	$(CARGO) fmt --check
	$(CARGO) clippy --all-targets -- --deny warnings
	shellcheck --external-sources $(SCRIPTS)
