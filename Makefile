# The same flags everywhere, so that builds, tests and the programs that tests build share one cache.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false

PROGRAMS := $(notdir $(wildcard images/*))
TAGS := integration,cluster,chaos,bench
# Prints the path of a program, after fetching or building it.
WHICH := go run ./tests/tools/which
# The packages that have tests under a build tag.
tagged = $(sort $(dir $(shell grep -rlE '^//go:build .*\b$(1)\b' --include='*_test.go' --exclude-dir='.?*' .)))

.PHONY: build images install dist run test test-unit test-race test-integration test-cluster chaos fuzz bench generate check-generated lint clean
.NOTPARALLEL:

build:
	@$(WHICH) $(PROGRAMS)

# Writes dist/registry-seed.tar and the plugin that installs it. REGISTRY=host/path also pushes the images.
VERSION ?= dev
ARCH ?= amd64,arm64
images:
	go run ./tools/images --version='$(VERSION)' --arch='$(ARCH)' --push='$(REGISTRY)'
	go build -ldflags='-s -w -X main.version=$(VERSION)' -o dist/kubectl-registry ./images/kubectl-registry

# Puts the plugin and its completion into PREFIX/bin.
PREFIX ?= $(HOME)/.local
install:
	go build -ldflags='-s -w -X main.version=$(VERSION)' -o '$(PREFIX)/bin/kubectl-registry' ./images/kubectl-registry
	cp images/kubectl-registry/kubectl_complete-registry '$(PREFIX)/bin/'

# Adds the plugin's packages, the chart and their checksums to what images wrote.
PLATFORMS ?= linux/amd64,linux/arm64,darwin/amd64,darwin/arm64
dist: images
	go run ./tools/dist --version='$(VERSION)' --platforms='$(PLATFORMS)'

# UPSTREAM=https://host/path replaces the sample upstream. exec, so that a signal sent to make reaches the cluster.
run:
	@echo 'Fetching and building the programs; the first time takes some minutes...'
	@go build -o bin/local-cluster ./tests/local/run
	@exec bin/local-cluster

test: test-unit test-race test-integration test-cluster

# A store's directories and syncs cost ten times more on a disk, so the untagged tests keep their files in memory
# where it has 4 GiB of room. The tagged tests use the disk.
SCRATCH ?= $(shell df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 4 * 2^20 { print "/dev/shm" }')
test-unit test-race: export TMPDIR := $(or $(SCRATCH),$(TMPDIR),/tmp)

test-unit:
	go test -parallel 8 ./...

# Every library that links nothing of Kubernetes, which includes all that serve bytes. Needs a C compiler.
# By default the detector sleeps for a second at the end of each package.
test-race:
	GORACE=atexit_sleep_ms=0 CGO_ENABLED=1 go test -race -parallel 8 $$(go list -f '{{.ImportPath}} {{.Deps}}' ./lib/... | grep -v '[ []k8s.io/' | cut -d' ' -f1)

# -count=1: go test cannot see a change to the programs that these tests start. -p 4: they mostly wait.
# BUILT_PROGRAMS spares each test its own check that those programs are current.
test-integration:
	built="$$($(WHICH) $(PROGRAMS) distribution crane)" && \
		BUILT_PROGRAMS="$$built" go test -tags integration -count=1 -timeout 30m -p 4 $(call tagged,integration)

test-cluster: build
	go test -tags cluster -count=1 -timeout 30m -p 1 $(call tagged,cluster)

# go test fuzzes one function at a time. It saves a failing input in the package's testdata, as a test to commit.
FUZZTIME ?= 30s
fuzz:
	@grep -rEo '^func Fuzz\w+' --include='*_test.go' --exclude-dir='.?*' . | sort | while IFS=': ' read -r file _ name; do \
		echo "$$name in $${file%/*}"; \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime '$(FUZZTIME)' -fuzzminimizetime 100x $(FUZZFLAGS) "$${file%/*}" || exit; \
	done

# SEED picks the schedule and FAULTS its length. ONLY and SKIP pick among its faults by regular expressions.
SEED ?= 1
FAULTS ?= 21
ONLY ?= .
chaos: build
	CHAOS_SEED='$(SEED)' CHAOS_FAULTS='$(FAULTS)' go test -tags cluster,chaos -count=1 -timeout 0 -v \
		-run '^TestChaos$$/($(ONLY))' $(if $(SKIP),-skip '^TestChaos$$/($(SKIP))') ./tests/cluster

# BENCH picks rows by a regular expression, and BENCH_SKIP leaves some out. The tables go to bin/bench.md.
BENCH ?= .
bench:
	@tests/bench/run.sh '$(BENCH)' $(call tagged,bench)

generate:
	"$$($(WHICH) controller-gen)" object crd paths=./lib/api/... output:crd:dir=crds
	go run ./tools/resourcedocs
	go run ./tools/dockerfiles

GENERATED = find crds lib/api docs/resources.md images/*/Dockerfile -type f -exec cksum {} + | sort
check-generated:
	@before="$$($(GENERATED))" && $(MAKE) --no-print-directory generate && \
		{ [ "$$before" = "$$($(GENERATED))" ] || { echo 'Generated files were out of date; commit what make generate wrote.' >&2; exit 1; }; }

lint:
	go vet -tags $(TAGS) ./...
	"$$($(WHICH) golangci-lint)" run ./...

clean:
	rm -rf bin dist .run
