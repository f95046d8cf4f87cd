SHELL := bash
.DEFAULT_GOAL := help
.PHONY: help demo demo-down test test-compiled lint image generate

TARGET ?= $(shell rustc --print host-tuple)

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.* ## /\1\t/p' Makefile | expand -t 16

demo: ## Start a local cluster, install podgraft and watch a JVM get an agent
	@scripts/demo

demo-down: ## Remove the demo's cluster
	@scripts/demo down

test: ## Run the linters and every test that this machine can run
	@scripts/test

test-compiled: ## Run the injection tests on a Kubernetes that is compiled here, which takes long once
	@scripts/test compiled

lint: ## Run rustfmt, clippy, shellcheck, ruff and mypy
	cargo fmt --check
	cargo clippy --locked --all-targets --test cluster -- -D warnings
	git ls-files -z | xargs -0 grep -lZE '^#!(/usr/bin/env bash|/bin/sh)' | xargs -0 shellcheck -x
	scripts/lint-python

image: ## Write target/podgraft-image.tar, with no container engine
	@[[ $(TARGET) == *-linux-* ]] || { echo 'make image needs Linux; here, run: docker build -t podgraft:dev .' >&2; exit 1; }
	RUSTFLAGS='-C target-feature=+crt-static' cargo build --release --locked --target $(TARGET)
	scripts/image "$${CARGO_TARGET_DIR:-target}/$(TARGET)/release/podgraft" target/podgraft-image.tar

generate: ## Write chart/crds and docs/injector.md from the types
	GENERATE=1 cargo test --test cli generated_files
