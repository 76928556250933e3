NODES ?= 1

# Built as the environment builds the product, so that both share Go's cache.
STATIC := CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) -trimpath"

.PHONY: build generate demo bench soak test test-unit test-node test-cluster test-vm lint cluster-up cluster-down bin/testenv
.NOTPARALLEL:

build: bin/testenv
	$(STATIC) go build -o bin/ ./cmd/...
	ln -sf rekindle bin/kubectl-rekindle
	ln -sf rekindle bin/kubectl_complete-rekindle

generate:
	go generate ./plugin/api/...

bin/testenv:
	@$(STATIC) go build -o $@ ./test/cmd/testenv

demo:
	@$(STATIC) go run ./test/demo

bench:
	@$(STATIC) go run ./test/bench
	@$(STATIC) go run ./test/bench -cluster

test: test-unit test-node test-cluster

SEED ?= 1

soak:
	$(STATIC) go test -C test/node -count=1 -timeout=2h -v -run='^TestFaults$$|^TestManyRestores$$' -faults=100 -restores=500 -seed=$(SEED)
	$(STATIC) go test -C test/cluster -count=1 -timeout=2h -v -run='^TestLosingTheAPIServer$$' -faults=11 -seed=$(SEED)

test-unit:
	go test -race -count=1 $$(go list ./... | grep -Ev '/test/(node|cluster|vm)(/|$$)')

# With no package named, go test shows output as it comes, and so set-up's progress.
test-node test-cluster test-vm: test-%:
	$(STATIC) go test -C test/$* -count=1 -timeout=30m

lint:
	golangci-lint run ./...
	go vet ./...

cluster-up: bin/testenv
	@bin/testenv up --nodes $(NODES)

cluster-down: bin/testenv
	@bin/testenv down
