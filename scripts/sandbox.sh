#!/usr/bin/env bash
# Runs a command, as root, on what looks like a host with no PostgreSQL cluster and
# no systemd. The kernel and its huge page pools are the real ones; the processes, the
# network with its firewall, and /etc, /run, /var/lib and /var/log are private and vanish
# at the end. One sandbox runs at a time, and each puts the pools back as it found them.
#
# With --without-pool it waits for no other. Its pools are plain files that say 0, and
# it fails if the command writes to one.
set -euo pipefail
shopt -s nullglob

make_private() {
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
	ip link set lo up
}

hide_pools() {
	local path pool file
	for path in /sys/kernel/mm/hugepages /sys/devices/system/node/node*/hugepages; do
		for pool in "$path"/*; do
			mkdir -p "/run/pools$pool"
			for file in "$pool"/*_hugepages; do
				echo 0 >"/run/pools$file"
			done
		done
		mount --bind "/run/pools$path" "$path"
	done
	for file in nr_hugepages nr_overcommit_hugepages; do
		echo 0 >"/run/pools/$file"
		mount --bind "/run/pools/$file" "/proc/sys/vm/$file"
	done
	find /run/pools -type f -exec touch --date @0 {} +
}

# This shell stays as process 1, to reap the servers that pg_ctl leaves behind.
case ${1-} in
--inside)
	make_private
	status=0
	PGHUGE_SANDBOX=1 "${@:2}" || status=$?
	exit "$status"
	;;
--inside-without-pool)
	make_private
	hide_pools
	status=0
	PGHUGE_SANDBOX=without-pool "${@:2}" || status=$?
	if [[ -n $(find /run/pools -type f -newermt @0) ]]; then
		echo "$0: a pool was resized in a sandbox without pools" >&2
		status=1
	fi
	exit "$status"
	;;
esac

if ((EUID != 0)); then
	echo "$0: needs root, to resize the huge page pool" >&2
	exit 1
fi
enter=(unshare --mount --ipc --net --pid --fork --kill-child --mount-proc)
if [[ ${1-} == --without-pool ]]; then
	exec "${enter[@]}" "$(realpath "$0")" --inside-without-pool "${@:2}"
fi

exec 9>/run/pghuge-sandbox.lock
flock 9

declare -A found
for file in /sys/kernel/mm/hugepages/*/nr_{,overcommit_}hugepages; do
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

"${enter[@]}" "$(realpath "$0")" --inside "$@" 9>&-
