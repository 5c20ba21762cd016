#!/usr/bin/env bash
# The steps inside the new root that every platform's recipe shares.
set -euo pipefail
export PATH=/usr/sbin:/usr/bin LANG=C.UTF-8

# shellcheck source=/dev/null # prepare_guest makes it
source /lab/configure.sh

configure_guest() {
	configure_host
	configure_ssh
	configure_network
	rm /etc/modules-load.d/lab.conf # the initramfs has loaded it
	# trim_boot stops at a unit that is not installed, and a masked one passes.
	systemctl mask e2scrub_reap.service grub-common.service {apt-daily,apt-daily-upgrade,e2scrub_all}.timer
	trim_boot
	pg_createcluster --port 5432 --locale C.UTF-8 17 main -- --no-sync
}
