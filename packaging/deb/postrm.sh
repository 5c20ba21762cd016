#!/bin/sh
# Even a purge keeps the pool and the journal: a cluster on huge_pages = on cannot
# start without the one, and nothing can be rolled back without the other.
set -e
root=${DPKG_ROOT-}

case $1 in
remove)
	if [ -d "$root/var/lib/pghuge" ]; then
		cat >&2 <<-'END'
			pghuge: warning: the resize protection is gone. Unless they were rolled back, the huge
			page pool and huge_pages = on stay, and nothing refits the pool: PostgreSQL may not start
			with more shared memory, and the host may not boot with less RAM.
			To undo them, install pghuge again and run `pghuge rollback --all`.
		END
	fi
	if [ -z "$root" ] && [ -d /run/systemd/system ]; then
		systemctl --system daemon-reload || true
	fi
	;;
purge)
	deb-systemd-helper purge pghuge-guard.service >/dev/null || true
	# The units that the operator enabled.
	for link in "$root"/etc/systemd/system/*.wants/pghuge*; do
		if [ -L "$link" ] && [ ! -e "$link" ]; then
			rm "$link"
		fi
	done
	;;
esac
