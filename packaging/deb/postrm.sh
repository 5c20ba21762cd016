#!/bin/sh
# Even a purge keeps the pool and the journal: a cluster on huge_pages = on cannot
# start without the one, and nothing can be rolled back without the other.
set -e
root=${DPKG_ROOT-}

# A rollback that has finished leaves no file of ours in force, and no cluster, pool or kernel argument in the state.
is_applied() {
	state="$root"/var/lib/pghuge/state.json
	grep -Eqs '^[^#]*hugepages|^ExecStartPre=-[+]' "$root"/etc/sysctl.d/zz-pghuge.conf \
		"$root"/etc/default/grub.d/zz-pghuge.cfg "$root"/etc/systemd/system/*.d/pghuge.conf ||
		grep -Eqs '^  "(clusters|pools|boot_args|disabled|leaving)":' "$state" ||
		{ [ ! -e "$state" ] && grep -qs . "$root"/var/lib/pghuge/run-*.json; }
}

# node_exporter would go on serving the last check's result. A drop-in may have moved the file.
remove_metrics() {
	{
		echo /var/lib/prometheus/node-exporter/pghuge.prom
		sed -n 's/^ *Environment *=.*PGHUGE_METRICS="\{0,1\}\([^" ]*\).*/\1/p' \
			"$root"/etc/systemd/system/pghuge-check.service "$root"/etc/systemd/system/pghuge-check.service.d/*.conf 2>/dev/null
	} | while read -r file; do
		if [ -f "$root$file" ] && grep -qs '^pghuge_check_state ' "$root$file"; then
			rm -f "$root$file" || true
		fi
	done
}

# The timer of a scheduled restart is in no package's list of files.
remove_window_timer() {
	if [ -e "$root"/etc/systemd/system/pghuge-window.timer ]; then
		echo 'pghuge: warning: a restart was scheduled, and will not happen.' >&2
	fi
	rm -f "$root"/etc/systemd/system/timers.target.wants/pghuge-window.timer \
		"$root"/etc/systemd/system/pghuge-window.timer "$root"/etc/systemd/system/pghuge-window.service
}

# The links of the opt-in for minor upgrades would lead nowhere.
remove_upgrade_links() {
	for link in "$root"/usr/sbin/policy-rc.d "$root"/etc/apt/apt.conf.d/* "$root"/etc/needrestart/restart.d/*; do
		case $(readlink "$link") in
		/usr/share/pghuge/minor-upgrade/*) rm -f "$link" ;;
		esac
	done
}

case $1 in
remove)
	remove_window_timer
	remove_upgrade_links
	remove_metrics
	if is_applied; then
		cat >&2 <<-'END'
			pghuge: warning: the resize protection is gone. The huge page pool and each cluster's
			huge_pages stay as they are, and nothing refits the pool: a cluster with huge_pages = on may
			not start with more shared memory, and the host may not boot with less RAM.
			To undo them, install pghuge again and run `pghuge rollback --all`.
		END
	fi
	if [ -z "$root" ] && [ -d /run/systemd/system ]; then
		systemctl --system daemon-reload || true
	fi
	;;
purge)
	remove_metrics
	deb-systemd-helper purge pghuge-guard.service >/dev/null || true
	# The units that the operator enabled.
	for link in "$root"/etc/systemd/system/*.wants/pghuge*; do
		if [ -L "$link" ] && [ ! -e "$link" ]; then
			rm "$link"
		fi
	done
	;;
esac
