#!/usr/bin/env bash
# Runs a throwaway copy of a tree under systemd-nspawn until standard input ends, as it does however the test ends.
# It belongs inside scripts/sandbox.sh, which takes the pool's lock, puts the pool back and drops these mounts.
# Usage: run.sh TREE DIR, where DIR holds these scripts, gets the socket of ssh, and is removed at the end.
set -euo pipefail
: "${PGHUGE_SANDBOX:?run this in scripts/sandbox.sh}"
tree=$1
dir=$2
root=/run/container/root
pool=/sys/kernel/mm/hugepages/hugepages-2048kB

# With cgroup v1 beside v2, nspawn would leave cgroups in both.
if [[ -d /sys/fs/cgroup/unified ]]; then
	mount --bind /sys/fs/cgroup/unified /sys/fs/cgroup
fi
cgroup=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/pghuge-lab

remove_cgroup() {
	[[ -d $cgroup ]] || return 0
	echo 1 >"$cgroup/cgroup.kill"
	while grep -q 'populated 1' "$cgroup/cgroup.events"; do
		sleep 0.02
	done
	find "$cgroup" -depth -type d -delete
}

# A reboot ends nspawn with status 133. Each boot begins with an empty pool, as a machine's does.
boot() {
	local status=133 boots=0
	while ((status == 133)); do
		# nspawn divides the cgroup that it finds itself in, so each boot gets a new one.
		boots=$((boots + 1))
		mkdir "$cgroup/$boots"
		echo "$BASHPID" >"$cgroup/$boots/cgroup.procs"
		echo 0 >"$pool/nr_hugepages"
		echo 0 >"$pool/nr_overcommit_hugepages"
		status=0
		SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 systemd-nspawn --quiet --directory "$root" --register no --keep-unit \
			--private-network --console pipe --hostname lab --link-journal no --resolv-conf off --timezone off \
			--capability CAP_IPC_LOCK --bind "$dir:/run/lab" bash /run/lab/init.sh || status=$?
	done
	echo "lab: the container has ended with status $status"
}

trap 'remove_cgroup; rm -r "$dir"' EXIT
remove_cgroup
# The kernel may still be freeing the pages of the sandbox before this one.
while (($(<"$pool/free_hugepages") - $(<"$pool/resv_hugepages") != $(<"$pool/nr_hugepages"))); do
	if ((SECONDS > 10)); then
		echo 'the container needs a huge page pool that no other program is using' >&2
		exit 1
	fi
	sleep 0.1
done

mkdir -p /run/container/{root,upper,work}
# With xino, all its files are on one device, as those of a disk are.
mount -t overlay -o "xino=on,lowerdir=$tree,upperdir=/run/container/upper,workdir=/run/container/work" container "$root"
chroot "$root" bash -c "$(<"$dir/configure.sh")"
mkdir "$cgroup"
echo 'lab: the container has the pool'
boot </dev/null &
disown
cat >/dev/null
