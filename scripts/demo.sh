#!/usr/bin/env bash
# Moves a throwaway cluster onto real huge pages and back, under two clients that keep writing. `make demo` runs it in the sandbox.
set -euo pipefail
if [[ -z ${PGHUGE_SANDBOX-} ]]; then
	echo "$0: run it with 'make demo', which keeps it away from this host's clusters" >&2
	exit 1
fi
PATH=$(dirname "$(realpath "$1")"):$PATH
cd /

show() {
	printf '\n$ %s\n' "$*"
	"$@"
}

version=$(find /usr/lib/postgresql/*/bin/postgres | sort -V | tail -n 1 | cut -d/ -f5)
options=(-o shared_buffers=256MB)
reserved=$(awk '/^HugePages_Total:/ { n = $2 } /^Hugepagesize:/ { print n * $2 }' /proc/meminfo)
if ((reserved > 0)); then
	# The pages that the host has already are not the demo's to take.
	options+=(-o huge_pages=off)
	mkdir /etc/pghuge
	printf '[pool]\nother_users = "%skB"\n' "$reserved" >/etc/pghuge/pghuge.toml
fi
echo "Creating a throwaway PostgreSQL $version cluster..."
LC_ALL=C pg_createcluster "$version" demo --port 54329 "${options[@]}" -o listen_addresses=localhost --start >/dev/null
files() { find /etc/postgresql /etc/sysctl.d -type f -exec sha256sum {} + | sort; }
before=$(files && cat /proc/sys/vm/nr_hugepages)

echo "Starting a PgBouncer, and a client that writes through it..."
work=/var/lib/postgresql/demo
install -d -o postgres "$work"
cat >"$work/pgbouncer.ini" <<-END
	[databases]
	shop = host=/run/postgresql port=54329 dbname=postgres user=postgres
	[pgbouncer]
	pool_mode = transaction
	auth_type = any
	unix_socket_dir = $work
	pidfile = $work/pid
	logfile = $work/log
END
"${PGHUGE_TOOLS:?}/pgbouncer/sbin/pgbouncer" --quiet --daemon --user postgres "$work/pgbouncer.ini"
shop() { psql -XAtq -v ON_ERROR_STOP=1 -h "$work" -p 6432 -d shop "$@"; }
timeout 30 sh -c "until pg_isready -q -h $work -p 6432; do sleep 0.1; done"
shop -c 'create table orders as select now() as placed'
# One connection, which ends at its first error.
while [[ ! -e $work/enough ]]; do
	echo 'insert into orders values (clock_timestamp());'
	sleep 0.01
done | shop &
client=$!

echo "Starting a second client, which connects directly over TCP..."
shop -c "create role till login password 'demo'" -c 'create table sales as select now() as placed' -c 'grant all on sales to till'
# It keeps its connection, and makes a new one after an error.
touch "$work/errors"
while [[ ! -e $work/enough ]]; do
	while [[ ! -e $work/enough ]]; do
		echo 'begin; insert into sales values (clock_timestamp()); commit;'
		sleep 0.01
	done 2>/dev/null | PGPASSWORD=demo PGAPPNAME=till psql -XAtq -v ON_ERROR_STOP=1 -h 127.0.0.1 -p 54329 -U till -d postgres 2>/dev/null ||
		echo >>"$work/errors"
done &
direct=$!
await_sale() {
	local since
	since=$(shop -c 'select now()')
	for _ in {1..300}; do
		if [[ $(shop -c "select exists (select from sales where placed > '$since')") == t ]]; then
			return
		fi
		sleep 0.1
	done
	echo "The direct client is not being served." >&2
	exit 1
}
await_sale

show pghuge status
show pghuge plan
show pghuge apply --yes

echo
echo "The proof, from the kernel and not from pghuge:"
show grep anon_hugepage "/proc/$(head -n 1 "/var/lib/postgresql/$version/demo/postmaster.pid")/maps"

await_sale
show pghuge rollback --yes
await_sale
show pghuge history

touch "$work/enough"
if ! wait "$client"; then
	echo "The client behind PgBouncer has had an error." >&2
	exit 1
fi
wait "$direct"
summarize() {
	shop -c "select format('  $1 wrote %s rows $3. Its longest wait was %s s.',
		count(*), round(extract(epoch from max(wait))::numeric, 2))
		from (select placed - lag(placed) over (order by placed) as wait from $2) waits"
}
printf '\nThrough both restarts:\n'
summarize 'the client behind PgBouncer' orders 'without an error'
summarize 'the direct client' sales "and had to connect again $(wc -l <"$work/errors") times"

if [[ $(files && cat /proc/sys/vm/nr_hugepages) != "$before" ]]; then
	echo "The rollback did not restore every file and the pool." >&2
	exit 1
fi
pg_ctlcluster "$version" demo stop
printf '\nEvery file and the pool are as they were. The throwaway cluster is gone.\n'
