PREFIX ?= /usr
BIN ?= bin/pghuge
PGHUGE_TOOLS ?= /opt/pghuge-test
VERSION ?= $(shell scripts/version.sh)
COMMIT ?= $(shell git rev-parse --short HEAD 2>/dev/null || echo unknown)
DIST ?= dist
ARCHES ?= amd64 arm64
FORMATS ?= deb rpm tar sbom
export PGHUGE_TOOLS
# sudo drops the directory of Go's own installer from PATH.
export PATH := $(PATH):/usr/local/go/bin

IS_ROOT := $(filter 0,$(shell id -u))
UNITS := $(wildcard packaging/systemd/*)
SHARE := $(DESTDIR)$(PREFIX)/share
UPGRADE_HOOKS := /etc/postgresql-common/pg_upgradecluster.d
# Installs a file that names the program: its mode, its source and its target.
place = sed 's|/usr/bin/pghuge|$(PREFIX)/bin/pghuge|' $(2) >"$(DESTDIR)$(3)" && chmod $(1) "$(DESTDIR)$(3)"
SCRIPTS := .ci/run $(shell find . -name '*.sh' -not -path './dist/*')
SOURCED := ./internal/bootloader/dropin.sh

# Built like the program, so that one compilation serves both, in any checkout. `make lint` runs vet.
TEST_FLAGS := -trimpath -vet off -count 1
GO_TEST := CGO_ENABLED=0 go test $(TEST_FLAGS)

.PHONY: build install package demo lint test-tools test test-long test-race test-packages test-container test-vm test-vm-short test-platforms test-all bench fuzz mutants clean

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X "github.com/pghuge/pghuge/agent.build=$(VERSION) (commit $(COMMIT))"' -o '$(BIN)' ./cmd/pghuge

# Changes no memory setting and restarts nothing. The guard idles until a pool is persisted.
install: build
	install -D -m 755 '$(BIN)' '$(DESTDIR)$(PREFIX)/bin/pghuge'
	install -d '$(DESTDIR)$(PREFIX)/lib/systemd/system'
	for unit in $(UNITS); do \
		$(call place,644,$$unit,$(PREFIX)/lib/systemd/system/$$(basename $$unit)) || exit; \
	done
	install -d '$(DESTDIR)$(PREFIX)/lib/systemd/system/postgresql@.service.d' '$(DESTDIR)$(UPGRADE_HOOKS)'
	$(call place,644,packaging/upgrade/pghuge-upgrade.conf,$(PREFIX)/lib/systemd/system/postgresql@.service.d/pghuge-upgrade.conf)
	$(call place,755,packaging/upgrade/pghuge.sh,$(UPGRADE_HOOKS)/pghuge)
	install -D -m 644 packaging/systemd-preset/80-pghuge.preset '$(DESTDIR)$(PREFIX)/lib/systemd/system-preset/80-pghuge.preset'
	for file in packaging/dracut/*/*; do \
		install -D -m 755 $$file '$(DESTDIR)'/usr/lib/dracut/modules.d/$${file#packaging/dracut/} || exit; \
	done
	for file in packaging/dracut/*.conf; do \
		install -D -m 644 $$file '$(DESTDIR)'/usr/lib/dracut/dracut.conf.d/50-$${file##*/} || exit; \
	done
	for file in packaging/pghuge.example.toml $(wildcard packaging/prometheus/*.*); do \
		install -D -m 644 $$file '$(SHARE)'/pghuge/$${file#packaging/} || exit; \
	done
	install -D -m 644 -t '$(SHARE)/pghuge/minor-upgrade' packaging/minor-upgrade/apt.conf
	for script in policy-rc.d needrestart; do \
		install -m 755 packaging/minor-upgrade/$$script.sh '$(SHARE)'/pghuge/minor-upgrade/$$script || exit; \
	done
	install -D -m 644 -t '$(SHARE)/doc/pghuge' CHANGELOG.md $(wildcard docs/*.md docs/*.svg)
	umask 022 && scripts/notices.sh >'$(SHARE)/doc/pghuge/NOTICES'
	umask 022 && share=$$(realpath '$(SHARE)') && CGO_ENABLED=0 GOARCH= go -C tools run -trimpath ./manuals "$$share" '$(VERSION)'
	if [ -z '$(DESTDIR)' ] && command -v systemctl >/dev/null; then systemctl enable pghuge-guard.service; fi

package:
	VERSION='$(VERSION)' DIST='$(DIST)' ARCHES='$(ARCHES)' FORMATS='$(FORMATS)' scripts/package.sh

demo: build
	@[ -n '$(IS_ROOT)' ] || { echo 'make demo needs root, to resize the huge page pool.' >&2; exit 1; }
	@scripts/setup.sh postgres
	@scripts/setup.sh pgbouncer
	@scripts/sandbox.sh scripts/demo.sh $(BIN)

# A cache that is shared with another checkout would report that one's files.
lint:
	scripts/setup.sh lint
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "gofmt would change: $$unformatted" >&2; exit 1; }
	CGO_ENABLED=0 go vet -trimpath -tags container,vm,platforms,packages ./...
	CGO_ENABLED=0 go -C tools vet -trimpath ./...
	CGO_ENABLED=0 GOLANGCI_LINT_CACHE='$(CURDIR)/bin/lint-cache' $(PGHUGE_TOOLS)/golangci-lint/bin/golangci-lint run --build-tags container,packages
	shellcheck $(filter-out $(SOURCED),$(SCRIPTS))
	shellcheck --shell sh $(SOURCED)

test-tools:
ifdef IS_ROOT
	scripts/setup.sh postgres
	scripts/setup.sh promtool
	scripts/setup.sh patroni
	scripts/setup.sh pgbouncer
	scripts/setup.sh managers
	scripts/setup.sh tuned
	scripts/setup.sh firewall
	scripts/setup.sh race
endif

# The real tests that take about ten seconds or more.
LONG_TESTS = ^($(shell paste -sd'|' test/long.txt))$$
LONG_PACKAGES = $(sort $(dir $(shell grep -rlwFf test/long.txt --include='*_test.go' .)))

# test/host goes first, since it takes the longest.
test: test-tools
	$(GO_TEST) -timeout 60m -skip '$(LONG_TESTS)' ./test/host ./...
ifndef IS_ROOT
	@echo 'Not root, so these were LEFT OUT: every test with real PostgreSQL and the real pool'
	@echo '(test/host) and the tests of acting as another user.'
endif

test-long: test-tools
	$(GO_TEST) -timeout 60m -run '$(LONG_TESTS)' $(LONG_PACKAGES)

# These packages start no goroutine and their tests none, so the detector would spend minutes and could find nothing.
SEQUENTIAL_PACKAGES := /(bootloader|config|finding|pgconf|pgcontrol|stored)$$
# The fault sweeps and the test of a 64MB file would take it many minutes too.
SLOW_UNDER_RACE := ^Test(ARealServerIsRecoveredFromACrashAtEveryWrite|EveryFaultAtEveryWriteIsRecoveredFrom|AHugeFileIsRefused)$$

# Without the tests that use real servers, which mostly wait for other processes.
test-race:
	scripts/setup.sh race
	CGO_ENABLED=1 go test $(TEST_FLAGS) -race -timeout 30m -skip '$(SLOW_UNDER_RACE)' $$(go list ./... | grep -vE '/test/|$(SEQUENTIAL_PACKAGES)')

test-packages:
	scripts/setup-packages.sh
	$(GO_TEST) -timeout 40m -tags packages ./test/packaging

test-container:
	scripts/setup.sh postgres
	scripts/setup.sh majors
	scripts/setup.sh promtool
	scripts/setup-vm.sh
	scripts/setup-packages.sh
	$(GO_TEST) -tags container -timeout 60m ./test/guest

test-vm test-vm-short:
	scripts/setup-vm.sh
	scripts/setup-packages.sh
	$(GO_TEST) -tags vm -timeout 120m -parallel 2 -skip '$(LONG)' ./test/guest

# Without the longest, so that CI ends in time on a slow processor too.
test-vm-short: LONG := ^Test(CloudInit|TheRoleReboots|HalfTheRAMDegrades|SystemdBoot|SmallHugePages|Podmans|ThePoolLies)

# The guests that take too long for CI: arm64, and SELinux with the rpm.
test-platforms:
	scripts/setup-vm.sh platforms
	$(GO_TEST) -tags vm,platforms -timeout 80m -parallel 2 -run '^TestPlatform' ./test/guest

test-all:
	.ci/run
	$(MAKE) test-vm test-platforms

# pghuge's own cost, as ratios in one run. PLOT gets the throughput around a restart.
PLOT ?= bin/throughput.svg
bench:
	scripts/setup.sh postgres
	scripts/setup.sh patroni
	scripts/setup.sh pgbouncer
	PGHUGE_PLOT='$(abspath $(PLOT))' go test -v -p 1 -run '^$$' -bench . -benchtime 1x -timeout 45m ./test/bench ./internal/prewarm

# Each fuzz target in turn, for FUZZTIME. Unbounded, most of that would go on minimizing inputs.
FUZZTIME ?= 1m
fuzz:
	grep -rHoE --include='*_test.go' '^func Fuzz\w+' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x "$$(dirname "$$file")" || exit; \
	done

# Breaks each rule of the model test once, and fails unless the test notices.
mutants:
	scripts/mutants.sh

clean:
	rm -rf bin dist
