# Each target gets the tools that it needs. All but redis-server and chromium go in .tools/.

MODE ?= rls
LINT_VERSION := v2.15.0
LINT := .tools/golangci-lint-$(LINT_VERSION)/golangci-lint
# An Envoy on PATH wins.
ENVOY_ON_PATH := $(shell command -v envoy)

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: build dist demo test soak race lint bench need-envoy need-redis need-chromium

build:
	go build -o bin/ ./cmd/...

dist:
	@scripts/dist.sh "$(VERSION)" $(PLATFORMS)

# EXIT=1 stops after the tour. MODE=ext_authz changes how Envoy asks.
demo: build need-envoy
	@exec bin/demo run --mode "$(MODE)" $(if $(filter-out 0,$(EXIT)),--exit)

# With TURNIKE_TEST_SCREENSHOTS=DIR, the console's tests save a picture of every screen.
# Go's test cache cannot see a change in a program that a test builds or starts.
test: need-envoy need-redis need-chromium
	go test -vet=off -count=1 ./...
	cd envoy/apicheck && go test -vet=off -count=1 ./...

# The long forms of the fault suite and of the flood of callers. They print the figures of docs/outages.md and billing.md.
# TURNIKE_TEST_PROGRAM and TURNIKE_TEST_REDIS name programs to test in place of a fresh build and of redis-server.
soak: need-envoy need-redis
	go test -count=1 -v -timeout 30m -tags soak -run 'TestFaults|TestBilling|TestOvershoot|TestBots|TestTenMillion' ./internal/faults

# The packages whose own tests share memory between goroutines.
RACE_PACKAGES := client descriptors filter $(addprefix internal/,activity api/... directory/... engine loader/... \
	notice policy ratelimit/... recording/recorder server store/... telemetry usage)
# These do much work, one call after another, and are left to `make test`.
RACE_SKIP := TestALargeImportIsCheckedWholeAndExportedInOrder TestACutOffReplicaCatchesUp \
	TestAPolicyCannotGrowWithoutBound TestNoPolicyPanics TestRandomProgramsAgreeWithMemory \
	TestASteadyFloodOfNewCallersStaysFlat TestMemoryIsSmallAndComesBack TestWithNoBoundCallsPayForSweeps

race: need-envoy need-redis
	go test -race -vet=off -count=1 -skip "^($$(echo $(RACE_SKIP) | tr ' ' '|'))$$" $(addprefix ./,$(RACE_PACKAGES))

lint: $(LINT)
	$(LINT) run --build-tags soak
	cd envoy/apicheck && $(CURDIR)/$(LINT) run

# It takes over ten minutes, on Linux. Each benchmark does a fixed amount of work, once.
bench: need-envoy need-redis
	go test -run '^$$' -bench . -benchtime 1x -timeout 30m ./internal/bench
	go test -run '^$$' -bench 'TenMillionCallers/bound=20000000$$' -benchtime 1x ./internal/store/memory
	go test -run '^$$' -bench SlowestCalls -benchtime 1x ./internal/store/file
	go test -run '^$$' -bench Billing -benchtime 1x ./internal/notice

need-envoy: $(if $(ENVOY_ON_PATH),,.tools/envoy)

need-redis:
	@command -v redis-server >/dev/null || scripts/apt-install.sh redis-server

need-chromium:
	@command -v chromium >/dev/null || scripts/apt-install.sh chromium

.tools/envoy:
	@scripts/get-envoy.sh

$(LINT):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
