PREFIX ?= /usr
BIN ?= bin/pghuge
PGHUGE_TOOLS ?= /opt/pghuge-test
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
export PGHUGE_TOOLS

IS_ROOT := $(filter 0,$(shell id -u))
UNITS := $(wildcard packaging/systemd/*)
SCRIPTS := .ci/run $(shell find . -name '*.sh' -not -path './dist/*')

.PHONY: build install demo lint test test-vm bench fuzz clean

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X github.com/pghuge/pghuge/agent.version=$(VERSION)' -o $(BIN) ./cmd/pghuge

# Changes no memory setting and restarts nothing. The guard idles until a pool is persisted.
install: build
	install -D -m 755 $(BIN) '$(DESTDIR)$(PREFIX)/bin/pghuge'
	install -d '$(DESTDIR)$(PREFIX)/lib/systemd/system'
	for unit in $(UNITS); do \
		target='$(DESTDIR)$(PREFIX)'/lib/systemd/system/$${unit##*/}; \
		sed 's|/usr/bin/pghuge|$(PREFIX)/bin/pghuge|' $$unit >"$$target" && chmod 644 "$$target" || exit; \
	done
	install -D -m 755 packaging/dracut/99pghuge/module-setup.sh '$(DESTDIR)/usr/lib/dracut/modules.d/99pghuge/module-setup.sh'
	install -D -m 644 packaging/dracut/pghuge.conf '$(DESTDIR)/usr/lib/dracut/dracut.conf.d/50-pghuge.conf'
	if [ -z '$(DESTDIR)' ] && command -v systemctl >/dev/null; then systemctl enable pghuge-guard.service; fi

demo: build
	@[ -n '$(IS_ROOT)' ] || { echo 'make demo needs root, to resize the huge page pool.' >&2; exit 1; }
	@scripts/setup.sh postgres
	@scripts/sandbox.sh scripts/demo.sh $(BIN)

lint:
	scripts/setup.sh lint
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "gofmt would change: $$unformatted" >&2; exit 1; }
	go vet -tags vm ./...
	$(PGHUGE_TOOLS)/golangci-lint/bin/golangci-lint run
	shellcheck $(SCRIPTS)

test:
ifdef IS_ROOT
	scripts/setup.sh postgres
endif
	go test -timeout 20m ./...
ifndef IS_ROOT
	@echo 'Not root, so these were LEFT OUT: every test with real PostgreSQL and the real pool'
	@echo '(test/host, and the fault sweep in agent) and the tests of acting as another user.'
endif

test-vm:
	scripts/setup-vm.sh
	go test -tags vm -timeout 40m -parallel 2 ./test/vm

# pghuge's own cost, as ratios in one run.
bench:
	scripts/setup.sh postgres
	go test -run '^$$' -bench . -benchtime 1x -timeout 30m ./test/bench

# Each fuzz target in turn, for FUZZTIME.
FUZZTIME ?= 1m
fuzz:
	grep -rHoE --include='*_test.go' '^func Fuzz\w+' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) "$$(dirname "$$file")" || exit; \
	done

clean:
	rm -rf bin dist
