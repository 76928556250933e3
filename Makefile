NODES ?= 1

# Built as the environment builds the product, so that both share Go's cache.
STATIC := CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) -trimpath"

.PHONY: build dist generate demo bench soak fuzz test test-unit test-node test-programs test-cluster test-sharing test-keep test-sleep test-sleep-vm test-gpu test-vm test-install test-upgrade lint cluster-up cluster-down bin/testenv
.NOTPARALLEL:

build: bin/testenv
	$(STATIC) go build -o bin/ ./cmd/...
	ln -sf rekindle bin/kubectl-rekindle
	ln -sf rekindle bin/kubectl_complete-rekindle

# A tag's version, or else one that sorts by the commit's time.
VERSION ?= $(shell git describe --tags --exact-match --match 'v[0-9]*' 2>/dev/null || TZ=UTC git log -1 --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=0.0.0-%cd-%h)
ARCH ?= $(shell go env GOARCH)

dist:
	@rm -rf dist
	@$(STATIC) go run ./test/cmd/dist -version '$(VERSION)' -arch '$(ARCH)'

generate:
	go generate ./plugin/api/...

bin/testenv:
	@$(STATIC) go build -o $@ ./test/cmd/testenv

demo:
	@$(STATIC) go run ./test/demo
	@$(STATIC) go run ./test/demo/sleep

# The last release, which an upgrade starts from and a restore is measured against.
RELEASE := 86ab6da
RELEASED := $(CURDIR)/bin/release-$(RELEASE)

$(RELEASED):
	@test/build-release.sh $(RELEASE) $@

bench: $(RELEASED)
	@$(STATIC) go run ./test/bench -release $(RELEASED)
	@$(STATIC) go run ./test/bench -lane cluster
	@$(STATIC) go run ./test/bench -lane sharing

test: test-unit test-node test-programs test-cluster test-sharing test-keep test-sleep

SEEDS ?= 1 2 3 4 5
SOAK = $(STATIC) go test -vet=off -count=1 -timeout=2h -v

# For each seed, 198 faults and 600 restores. Then the API server is lost at each step, and 2,000 clones come and go with kubelet.
# A pod's state is moved 200 times, with a fault each time. At last 10,000 requests race with pods that fall asleep.
soak:
	set -e; for seed in $(SEEDS); do \
		(cd test/node; $(SOAK) -run='^TestFaults$$|^TestManyRestores$$' -faults=198 -restores=600 -seed=$$seed); \
	done
	cd test/cluster; $(SOAK) -run='^TestLosingTheAPIServer$$|^TestManyPodsLeaveNothingBehind$$' -faults=11 -pods=2000
	cd test/keep; $(SOAK) -run='^TestCounterAcrossMovesWithFaults$$' -moves=200
	cd test/sleep; $(SOAK) -run='^TestNoRequestFails' -requests=10000 -faults

FUZZTIME ?= 30s

# Go fuzzes one target at a time. It keeps an input that fails under the package's testdata, where the unit lane replays it.
fuzz:
	git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		go test ./$$(dirname $$file) -run='^$$' -fuzz="^$$target\$$" -fuzztime=$(FUZZTIME) || exit; \
	done

# go test would also compile the packages that have no tests, and vet all that make lint vets.
TESTED := {{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}

# The race detector would sleep for a second at the end of each package.
test-unit:
	GORACE=atexit_sleep_ms=0 go test -race -vet=off -count=1 $$(go list -f '$(TESTED)' ./... | grep -Ev '/test/(node|programs|cluster|sharing|keep|sleep|gpu|vm|upgrade)$$')

# With no package named, go test shows output as it comes, and so set-up's progress.
test-node test-programs test-cluster test-sharing test-keep test-sleep test-vm: test-%:
	$(STATIC) go test -C test/$* -vet=off -count=1 -timeout=$(if $(filter vm,$*),90m,45m) $(PARALLEL)

# Their tests mostly wait, for kubelet or for a program, so more of them fit than there are cores.
test-cluster test-programs test-keep: PARALLEL := -parallel=4
test-sleep: PARALLEL := -parallel=8

# The servers of the sleep lane, on cgroup v2.
test-sleep-vm:
	REKINDLE_LANE=vm $(STATIC) go test -C test/sleep -vet=off -count=1 -timeout=45m -run='^TestServers'

# It prints each clone's time against a cold start, and skips where there is no GPU.
test-gpu:
	$(STATIC) go test -C test/gpu -vet=off -count=1 -timeout=90m -v

test-upgrade: $(RELEASED)
	$(STATIC) go test -C test/upgrade -count=1 -timeout=20m -release=$(RELEASED)

# What is released, installed outside the checkout; then the main path on older lines of containerd.
MAIN_PATH := ^Test(ContainerdReads|Doctor|Upgrade|Uninstall|DefaultRuntime|Identity|Clone|Crashed|FailingCRIU|FilesComeBack|MemoryModes|EachDifference)

test-install: dist
	set -e; released=$$(mktemp -d); trap 'rm -rf $$released' EXIT; cp -r dist $$released/; \
	test/go-install.sh $$released/gobin; \
	$(STATIC) go test -C test/node -count=1 -v -run='^TestReleasedFiles$$' -released=$$released
	for line in 1.7 2.1; do REKINDLE_CONTAINERD=$$line $(STATIC) go test -C test/node -count=1 -run='$(MAIN_PATH)' || exit; done

# The linter's cache names files by their full path. Shared with another checkout, it reports that checkout's files.
lint:
	$(STATIC) GOLANGCI_LINT_CACHE=$(CURDIR)/bin/lint-cache golangci-lint run ./...
	$(STATIC) go vet ./...

cluster-up: bin/testenv
	@bin/testenv up --nodes $(NODES)

cluster-down: bin/testenv
	@bin/testenv down
