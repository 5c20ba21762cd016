#!/usr/bin/env bash
# Installs what a make target needs and the machine lacks. Usage: setup.sh postgres|majors|lint|race|promtool|patroni|pgbouncer|managers|tuned
set -euo pipefail
tools=${PGHUGE_TOOLS:-/opt/pghuge-test}
golangci_version=2.12.2

apt_install() {
	echo "Installing $*..." >&2
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-upgrade --no-install-recommends "$@" >/dev/null
}

conda_install() {
	local dir=$1 package=$2
	echo "Installing $package into $dir..." >&2
	rm -rf "$dir"
	micromamba create -q -y -p "$dir" --override-channels -c conda-forge "$package" >/dev/null
}

postgres() {
	command -v pgrep >/dev/null || apt_install procps
	if compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null; then
		return
	fi
	# The package would otherwise create and start a cluster of its own.
	apt_install postgresql-common
	local settings=/etc/postgresql-common/createcluster.d/zz-pghuge-setup.conf status=0
	mkdir -p "$(dirname "$settings")"
	echo 'create_main_cluster = false' >"$settings"
	apt_install postgresql || status=$?
	rm "$settings"
	return "$status"
}

majors() {
	for major in 12 13 15 17 18; do
		if [[ ! -x /usr/lib/postgresql/$major/bin/postgres && ! -x $tools/postgresql-$major/bin/postgres ]]; then
			conda_install "$tools/postgresql-$major" "postgresql=$major"
		fi
	done
}

lint() {
	command -v shellcheck >/dev/null || apt_install shellcheck
	if [[ -x $tools/golangci-lint/bin/golangci-lint ]]; then
		return
	elif command -v micromamba >/dev/null; then
		conda_install "$tools/golangci-lint" "golangci-lint=$golangci_version"
	else
		GOBIN=$tools/golangci-lint/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_version"
	fi
}

# Go's race detector is linked with cgo, and a test compiles a library for the server.
race() {
	command -v "$(go env CC)" >/dev/null || apt_install gcc libc6-dev
}

# Unpacks Debian packages under $tools/NAME, so that none of their services is installed.
unpack() {
	local name=$1 download
	shift
	echo "Unpacking $name into $tools/$name..." >&2
	download=$(mktemp -d)
	chown _apt "$download" # apt downloads as that user
	(cd "$download" && apt-get download -qq "$@")
	for package in "$download"/*.deb; do
		dpkg-deb --extract "$package" "$download/tree"
	done
	mkdir -p "$tools"
	rm -rf "${tools:?}/$name"
	mv "$download/tree/usr" "$tools/$name"
	rm -r "$download"
}

promtool() {
	if type -P promtool >/dev/null || [[ -x $tools/promtool/bin/promtool ]]; then
		return
	fi
	apt-get update -qq
	local package=prometheus
	if apt-cache show promtool 2>/dev/null | grep '^Filename:' >/dev/null; then
		package=promtool
	fi
	unpack promtool "$package"
}

patroni() {
	if [[ -x $tools/patroni/bin/patroni ]]; then
		return
	fi
	apt_install python3 libpq5 libyaml-0-2
	local needed
	mapfile -t needed < <(apt-get --simulate --no-install-recommends install patroni python3-etcd | awk '/^Inst python3-/ { print $2 }')
	unpack patroni patroni etcd-server "${needed[@]}"
}

pgbouncer() {
	if [[ -x $tools/pgbouncer/sbin/pgbouncer ]]; then
		return
	fi
	apt-get update -qq
	local needed
	mapfile -t needed < <(apt-get --simulate --no-install-recommends install pgbouncer | awk '/^Inst lib/ { print $2 }')
	((${#needed[@]} == 0)) || apt_install "${needed[@]}"
	unpack pgbouncer pgbouncer
}

# The first two load into Debian's server, so they are installed. Neither starts a service until it is configured.
managers() {
	local major
	major=$(find /usr/lib/postgresql/*/bin/postgres | sort -V | tail -n 1 | cut -d/ -f5)
	if [[ ! -x /usr/lib/postgresql/$major/bin/repmgr || ! -x /usr/bin/pg_autoctl ]]; then
		apt_install "postgresql-$major-repmgr" "postgresql-$major-auto-failover" pg-auto-failover-cli
	fi
	if [[ ! -x $tools/runit/bin/runsv ]]; then
		apt-get update -qq
		unpack runit runit
	fi
}

tuned() {
	if [[ -x $tools/tuned/sbin/tuned ]]; then
		return
	fi
	apt_install python3 python3-dbus python3-gi libudev1
	unpack tuned tuned python3-linux-procfs python3-pyudev python3-six
}

case ${1-} in
postgres) postgres ;;
majors) majors ;;
lint) lint ;;
race) race ;;
promtool) promtool ;;
patroni) patroni ;;
pgbouncer) pgbouncer ;;
managers) managers ;;
tuned) tuned ;;
*)
	echo "usage: $0 postgres|majors|lint|race|promtool|patroni|pgbouncer|managers|tuned" >&2
	exit 64
	;;
esac
