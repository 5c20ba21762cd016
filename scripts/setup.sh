#!/usr/bin/env bash
# Installs what a make target needs and the machine lacks. Usage: setup.sh postgres|majors|lint|promtool
set -euo pipefail
tools=${PGHUGE_TOOLS:-/opt/pghuge-test}
golangci_version=2.12.2

apt_install() {
	echo "Installing $*..." >&2
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

conda_install() {
	local dir=$1 package=$2
	echo "Installing $package into $dir..." >&2
	rm -rf "$dir"
	micromamba create -q -y -p "$dir" --override-channels -c conda-forge "$package" >/dev/null
}

postgres() {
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

# Only the one program is unpacked: installing Debian 12's package would start a Prometheus server.
promtool() {
	if type -P promtool >/dev/null || [[ -x $tools/promtool/bin/promtool ]]; then
		return
	fi
	echo "Unpacking promtool into $tools/promtool..." >&2
	local download
	download=$(mktemp -d)
	chown _apt "$download" # apt downloads as that user
	apt-get update -qq
	local package=prometheus
	if apt-cache show promtool 2>/dev/null | grep '^Filename:' >/dev/null; then
		package=promtool
	fi
	(cd "$download" && apt-get download -qq "$package")
	mkdir -p "$tools/promtool"
	dpkg-deb --fsys-tarfile "$download"/*.deb | tar -x -C "$tools/promtool" --strip-components=2 ./usr/bin/promtool
	rm -r "$download"
}

case ${1-} in
postgres) postgres ;;
majors) majors ;;
lint) lint ;;
promtool) promtool ;;
*)
	echo "usage: $0 postgres|majors|lint|promtool" >&2
	exit 64
	;;
esac
