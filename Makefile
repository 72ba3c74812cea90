VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
BINARY ?= bin/nodesweep
export VERSION

# The race detector needs cgo, and so a C compiler.
RACE = $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v "$$(go env CC)" >/dev/null && echo -race)

.PHONY: build control-plane demo test test-chart e2e bench lint image deploy undeploy dist

build:
	CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags "-s -w -X main.version=$(VERSION)" -o $(BINARY) ./cmd/agent

control-plane:
	@go -C test run ./controlplane

demo: build
	@go -C test build -o ../bin/demo ./demo
	@exec bin/demo

test: control-plane
	go test $(RACE) ./...
	go -C test test $(RACE) -count=1 -parallel 8 -timeout 30m $(TESTFLAGS) ./integration

test-chart: control-plane
	go -C test test -count=1 $(TESTFLAGS) ./chart

e2e: control-plane
	go -C test test -count=1 -v -timeout 60m $(TESTFLAGS) ./e2e

bench: build
	go -C test run ./bench $(BENCHFLAGS)

lint:
	golangci-lint run ./...
	cd test && golangci-lint run ./...
	go mod tidy -diff && go -C test mod tidy -diff
	shellcheck .ci/run scripts/* test/lab/lab test/lab/node-init
	ruff check --no-cache test/lab
	mypy --cache-dir /dev/null --ignore-missing-imports --disallow-untyped-defs test/lab/logind.py
	actionlint
	helm lint --strict --kube-version 1.36.0 deploy/helm

image:
	@scripts/image push "$(IMAGE)"

deploy:
	@scripts/deploy up "$(IMAGE)"

undeploy:
	@scripts/deploy down

dist:
	@scripts/dist
