# The version is the chart's, unless VERSION gives another.
BINARY ?= bin/nodesweep

GO = scripts/go
# The race detector needs a C compiler.
RACE = $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v "$$(go env CC)" >/dev/null && echo -race)
# make lint runs vet.
TEST = $(GO) -C test test -vet=off -count=1

.PHONY: build size control-plane demo test test-chart test-rolls e2e bench lint image deploy undeploy dist

build:
	@COMPILING=nodesweep $(GO) build -ldflags "-s -w -X main.version=$(VERSION)" -o $(BINARY) ./cmd/agent

# The binary runs on every node.
size: build
	@bytes=$$(wc -c <$(BINARY)); echo "$(BINARY) has $$bytes bytes, of at most 25,000,000"; [ $$bytes -le 25000000 ]

control-plane:
	@COMPILING="the tests' helpers" $(GO) -C test build -o ../bin/controlplane ./controlplane
	@bin/controlplane

demo: build
	@COMPILING="the demo" $(GO) -C test build -o ../bin/demo ./demo
	@exec bin/demo

# The race detector is for the product. Under it, the harness and its clientset would be compiled a second time.
# On several threads it crashes under synctest (golang/go#78156), so the unit tests get one. The integration tests' agents get four.
test: control-plane
	@COMPILING="the unit tests" $(GO) build $(RACE) ./...
	$(GO) test -vet=off -cpu 1 $(RACE) ./...
	$(GO) -C tools test -vet=off ./...
	AGENT_BUILD_FLAGS=$(RACE) $(TEST) -parallel 8 -timeout 30m $(TESTFLAGS) ./integration

test-chart: control-plane
	$(TEST) $(TESTFLAGS) ./chart

test-rolls: control-plane
	$(TEST) -v -timeout 0 ./rolls $(TESTFLAGS)

# A lab mostly waits, so two run at once. TestEveryReboot, which compares times, runs alone.
# TESTFLAGS=-v shows progress and figures, among which a failure is hard to find.
e2e:
	test/lab/lab install
	$(TEST) -parallel 2 -timeout 60m $(TESTFLAGS) ./e2e

bench: build
	$(GO) -C test run ./bench $(BENCHFLAGS)

lint:
	for module in . test test/talos tools; do (cd $$module && golangci-lint run ./... && go mod tidy -diff) || exit; done
	shellcheck .ci/run scripts/* examples/*.sh test/lab/lab test/lab/node-init
	ruff check --no-cache test/lab
	mypy --cache-dir /dev/null --ignore-missing-imports --disallow-untyped-defs test/lab/logind.py
	actionlint
	helm lint --strict --kube-version 1.36.0 deploy/helm

image:
	@scripts/image push "$(IMAGE)"

deploy:
	@scripts/deploy "$(IMAGE)"

undeploy:
	@scripts/undeploy

dist:
	@scripts/dist
