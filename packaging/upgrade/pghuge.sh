#!/bin/sh
# pg_upgradecluster runs this as the cluster's owner, with: OLD_VERSION NEW_NAME NEW_VERSION PHASE.
# pg_upgrade starts the new server with no start hook, on a pool that was sized for the old one. So it gets try,
# and keeps that unless it has ended up on huge pages.
set -eu
[ -x /usr/bin/pghuge ] || exit 0

line='huge_pages = try # pghuge: until the upgrade has ended'
config=/etc/postgresql/$3/$2
show() { "/usr/lib/postgresql/$1/bin/postgres" -D "$config" -C "$2"; }
data=$(show "$3" data_directory) || exit 0

if [ "$4" = init ] && [ "$(show "$3" huge_pages)" = on ]; then
	echo "$line" >>"$data/postgresql.auto.conf"
elif [ "$4" = finish ] && grep -qxF "$line" "$data/postgresql.auto.conf"; then
	if grep -qs anon_hugepage "/proc/$(head -n 1 "$data/postmaster.pid")/maps"; then
		sed -i "/^$line\$/d" "$data/postgresql.auto.conf"
	else
		echo "pghuge: the new cluster is not on huge pages yet: run \`pghuge apply\`." >&2
	fi
fi
