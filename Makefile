# Flags can be passed on: make run DEV_FLAGS='--gateways 2', make bench BENCH_FLAGS='--rounds 1'.
DEV_FLAGS ?=
TEST_FLAGS ?=
BENCH_FLAGS ?=
CHAOS_FLAGS ?=
PACKAGES ?= ./...

GOLANGCI_LINT_VERSION := v2.15.0
CACHE := $(or $(LEASEHOLD_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/leasehold)
GOLANGCI_LINT := $(abspath $(CACHE))/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

# The commit of the last release.
RELEASED ?= 1384516

PLATFORMS := linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PREFIX ?= /usr/local

.PHONY: build dist install run test test-quick test-browser test-clients test-upgrade tools generate lint bench chaos

# The compiler optimises for the CPU profile that docs/development.md describes. Tests do without, since it takes a minute.
PGO := -pgo=cmd/leasehold/cpu.pgo

build:
	go build $(PGO) -o bin/leasehold ./cmd/leasehold

install: export CGO_ENABLED = 0
install: build
	install -d $(DESTDIR)$(PREFIX)/bin
	install bin/leasehold $(DESTDIR)$(PREFIX)/bin/

# Each archive has the binary, the manual and deploy/.
dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=leasehold_$(VERSION)_$$platform; \
		CGO_ENABLED=0 GOOS=$${platform%_*} GOARCH=$${platform#*_} \
			go build $(PGO) -trimpath -ldflags '-s -w -X main.release=$(VERSION)' -o dist/$$name/leasehold ./cmd/leasehold; \
		cp -R README.md CHANGELOG.md CONTRIBUTING.md docs deploy dist/$$name/; \
		rm -r dist/$$name/deploy/*_test.go; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && shasum -a 256 *.tar.gz > SHA256SUMS

run: tools build
	exec bin/leasehold dev $(DEV_FLAGS)

# These start first, so that none of them is left running alone at the end.
LONGEST_TESTS := $(addprefix ./,cmd/leasehold/e2e/migration tenantd cmd/leasehold/e2e/failures cmd/leasehold/e2e/upgrades)
# These tests keep nodes busy on purpose, and a gateway cannot tell a node that others keep off the CPU from one
# that has stalled. They would also keep the rest off the CPU, so they run alone.
NEIGHBOUR_TESTS := cmd/leasehold/e2e/neighbours
GO_TEST = go test -count=1 -vet=off -timeout 20m -parallel 4 $(TEST_FLAGS)

# Go's test cache does not see the servers and the binary that tests start. With
# TEST_FLAGS=-race, which CI gives, that binary has the race detector too. It is built
# first, or several packages would each build it at once. Tests spend much of their
# time waiting, so more run together than a small machine has cores. `lint` runs go vet.
test:
	@go run ./cmd/leasehold/devstack/tools/install --tests
	@go run $(filter -race,$(TEST_FLAGS)) -buildvcs=false -exec true ./cmd/leasehold
ifeq ($(PACKAGES),./...)
	$(GO_TEST) ./$(NEIGHBOUR_TESTS)
	$(GO_TEST) -p 2 $(LONGEST_TESTS) $$(go list ./... | grep -v $(NEIGHBOUR_TESTS))
else
	$(GO_TEST) -p 2 $(PACKAGES)
endif

# This leaves out the end-to-end tests, which take most of the time.
test-quick:
	$(MAKE) test PACKAGES="$$(go list ./... | grep -v /e2e/ | xargs)"

# Apart from `test`, because it needs Chromium, which only a system's own packages offer.
# To see every page: TEST_FLAGS='-args --screenshots /some/folder'.
test-browser: tools
	go test ./web -race -count=1 -tags browser -run '^TestBrowser' $(TEST_FLAGS)

# Apart from `test`, because it needs Node.js and installs packages from conda-forge, npm and Debian.
test-clients: tools
	go test -race -count=1 -timeout 20m -tags clients -run '^TestProgram' $(TEST_FLAGS) ./cmd/leasehold/e2e/clients

# Apart from `test`, because it builds the last release from the repository's history.
test-upgrade: tools
	rm -rf bin/released && mkdir -p bin/released
	git archive $(RELEASED) | tar -x -C bin/released
	cd bin/released && go build -buildvcs=false -o ../leasehold-released ./cmd/leasehold
	rm -r bin/released
	go test -count=1 -tags upgrade -run '^TestAnInstallation' ./cmd/leasehold/e2e/upgrades $(TEST_FLAGS) -args --released $(abspath bin/leasehold-released)

# `test` runs one round of this with a fixed seed. To repeat a run: CHAOS_FLAGS='--seed 7 --duration 10m'.
chaos: tools
	go test -race -count=1 -v -timeout 0 -run '^TestChaos$$' ./cmd/leasehold/e2e/chaos -args --seed 0 --duration 2m $(CHAOS_FLAGS)

tools:
	@go run ./cmd/leasehold/devstack/tools/install

# Writes the command table and the reference pages of the manual.
generate: tools
	go generate ./...

lint: $(GOLANGCI_LINT)
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' $(PACKAGES)) | sort -u); \
	if [ -n "$$unformatted" ]; then echo "Run gofmt -w on:"; echo "$$unformatted"; exit 1; fi
	go vet -tags browser,clients,upgrade $(PACKAGES)
	$(GOLANGCI_LINT) run --build-tags browser,clients,upgrade $(PACKAGES)

bench: tools build
	go run ./cmd/bench --binary bin/leasehold $(BENCH_FLAGS)

# Installed apart, so that its dependencies stay out of go.mod.
$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
