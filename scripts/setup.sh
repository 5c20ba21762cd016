#!/usr/bin/env bash
# Installs what a make target needs and the machine lacks. Usage: setup.sh postgres|majors|lint|race|promtool|patroni|pgbouncer|managers|tuned|firewall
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
	command -v ip >/dev/null || apt_install iproute2
	command -v openssl >/dev/null || apt_install openssl
	[[ -e /usr/share/i18n/locales/C ]] || apt_install locales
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
	newest_major 19
}

# A new major version moves through Debian's suites, and reaches conda-forge after its release.
newest_major() {
	local major=$1 suite work
	if [[ -x /usr/lib/postgresql/$major/bin/postgres || -x $tools/postgresql-$major/bin/postgres ]]; then
		return
	fi
	apt_install patchelf # that also fetches the lists which name the mirror
	for suite in experimental unstable testing stable; do
		work=$(mktemp -d)
		if download_from_suite "$work" "$suite" "$major" && relocate "$work" "$major"; then
			rm -r "$work"
			return
		fi
		echo "Debian $suite has no PostgreSQL $major that runs here." >&2
		rm -r "$work"
	done
	conda_install "$tools/postgresql-$major" "postgresql=$major"
}

# Downloads a server and its libraries into $1/archives, from the host's mirror, with lists and sources of their own.
download_from_suite() (
	local work=$1 suite=$2 major=$3 mirror name libraries version
	# shellcheck disable=SC2016 # apt expands $(REPO_URI)
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' 'Component: main' | sed -n 1p)
	# The packages of experimental need those of unstable.
	for name in $(printf '%s\n' "$suite" "${suite/experimental/unstable}" | uniq); do
		echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages] $mirror $name main"
	done >"$work/sources.list"
	cat >"$work/apt.conf" <<-END
		Dir::Etc { sourcelist "$work/sources.list"; sourceparts "/dev/null"; preferences "/dev/null"; preferencesparts "/dev/null"; };
		Dir::State { lists "$work/lists"; status "/dev/null"; extended_states "$work/states"; };
		Dir::Cache "$work";
		Dir::Cache { archives "archives"; pkgcache "pkgcache.bin"; };
		Acquire::Retries 3;
		Debug::NoLocking true;
		#clear APT::Default-Release;
		#clear APT::Update;
	END
	local apt=(-qq --config-file "$work/apt.conf") packages=("postgresql-$major/$suite" "postgresql-client-$major/$suite")
	mkdir -p "$work"/{lists,archives}/partial
	chown -R _apt "$work"
	cd "$work/archives" || exit
	apt-get "${apt[@]}" update || exit
	apt-get "${apt[@]}" download "${packages[@]}" || exit
	mapfile -t libraries < <(apt-cache "${apt[@]}" depends "${packages[@]}" | awk '$1 == "Depends:" && $2 ~ /^z?lib/ && $2 != "libpq5" { print $2 }')
	version=$(dpkg-deb --field "postgresql-$major"_*.deb Version)
	apt-get "${apt[@]}" --download-only --no-install-recommends install "${libraries[@]}" "libpq5=$version"
)

# Unpacks what download_from_suite got, and points each program at the C library that came with it.
# A wrapper would not do: /proc/PID/exe has to be postgres itself.
relocate() {
	local work=$1 major=$2 package program loader libraries
	local root=$tools/postgresql-$major programs=usr/lib/postgresql/$major/bin
	echo "Unpacking PostgreSQL $major into $root..." >&2
	rm -rf "$root"
	mkdir -p "$root"
	for package in "$work"/archives/*.deb; do
		dpkg-deb --extract "$package" "$root" || return
	done
	libraries=$(dirname "$root"/usr/lib/*/libc.so.6)
	loader=$libraries/$(basename "$(patchelf --print-interpreter "$root/$programs/postgres")")
	for program in "$root/$programs"/*; do
		if patchelf --print-interpreter "$program" &>/dev/null; then
			patchelf --set-interpreter "$loader" "$program" || return
			patchelf --force-rpath --set-rpath "$libraries" "$program" || return
		fi
	done
	"$root/$programs/postgres" --version >&2 && "$root/$programs/psql" --version >&2 || return
	# The link comes last, so that half an installation is not taken for a whole one.
	ln -s "$programs" "$root/bin"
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
	local name=$1 download top
	shift
	echo "Unpacking $name into $tools/$name..." >&2
	download=$(mktemp -d)
	chown _apt "$download" # apt downloads as that user
	(cd "$download" && apt-get download -qq "$@")
	for package in "$download"/*.deb; do
		dpkg-deb --extract "$package" "$download/tree"
	done
	for top in "$download"/tree/{etc,lib}; do
		if [[ -d $top ]]; then
			cp -a "$top" "$download/tree/usr"
		fi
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

# Its modules load into Debian's server of that major version, so they are installed.
pgpool() {
	local major=$1
	if [[ -x $tools/pgpool/sbin/pgpool && -f /usr/share/postgresql/$major/extension/pgpool_recovery.control ]]; then
		return
	fi
	apt-get update -qq
	local needed
	mapfile -t needed < <(apt-get --simulate --no-install-recommends install pgpool2 | awk '/^Inst lib/ { print $2 }')
	apt_install "postgresql-$major-pgpool2" "${needed[@]}"
	unpack pgpool pgpool2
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
	pgpool "$major"
}

tuned() {
	if [[ -x $tools/tuned/sbin/tuned ]]; then
		return
	fi
	apt_install python3 python3-dbus python3-gi libudev1
	unpack tuned tuned python3-linux-procfs python3-pyudev python3-six
}

# Unpacked, so that no service ever loads a rule on this machine.
firewall() {
	if [[ -x $tools/firewall/sbin/ufw ]]; then
		return
	fi
	apt_install python3
	local needed
	mapfile -t needed < <(apt-get --simulate --no-install-recommends install nftables iptables | awk '/^Inst lib/ { print $2 }')
	((${#needed[@]} == 0)) || apt_install "${needed[@]}"
	unpack firewall nftables iptables ufw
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
firewall) firewall ;;
*)
	echo "usage: $0 postgres|majors|lint|race|promtool|patroni|pgbouncer|managers|tuned|firewall" >&2
	exit 64
	;;
esac
