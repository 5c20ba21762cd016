#!/usr/bin/env bash
# Runs a command, as root, on what looks like a host with no PostgreSQL cluster and
# no systemd. The kernel and its huge page pools are the real ones; the processes and
# /etc, /run, /var/lib and /var/log are private and vanish at the end. One sandbox
# runs at a time, and each puts the pools back as it found them.
set -euo pipefail

if [[ ${1-} == --inside ]]; then
	shift
	for dir in /run /var/lib /var/log /dev/shm; do
		mount -t tmpfs -o mode=755 sandbox "$dir"
	done
	chmod 1777 /dev/shm
	cp -a /etc /run/etc
	rm -rf /run/etc/{postgresql,pghuge,sysctl.conf,sysctl.d,tuned,systemd/system}
	mkdir -p /run/etc/{sysctl.d,systemd/system}
	mount --bind /run/etc /etc
	if [[ -d /boot ]]; then
		mount -t tmpfs -o mode=755 sandbox /boot
	fi
	install -d -o postgres -g postgres /etc/postgresql /run/postgresql /var/lib/postgresql /var/log/postgresql
	# This shell stays as process 1, to reap the servers that pg_ctl leaves behind.
	status=0
	PGHUGE_SANDBOX=1 "$@" || status=$?
	exit "$status"
fi

if ((EUID != 0)); then
	echo "$0: needs root, to resize the huge page pool" >&2
	exit 1
fi
exec 9>/run/pghuge-sandbox.lock
flock 9

declare -A found
for file in /sys/kernel/mm/hugepages/*/nr_hugepages; do
	found[$file]=$(<"$file")
done
restore() {
	for file in "${!found[@]}"; do
		if [[ $(<"$file") != "${found[$file]}" ]]; then
			echo "${found[$file]}" >"$file"
		fi
	done
}
trap restore EXIT
# With a trap, a signal waits until the sandbox has ended and nothing in it can grow a pool again.
trap 'exit 1' HUP INT TERM

unshare --mount --ipc --pid --fork --kill-child --mount-proc "$(realpath "$0")" --inside "$@" 9>&-
