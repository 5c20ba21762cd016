#!/bin/sh
# The pool and the journal stay: a cluster on huge_pages = on cannot start without
# the one, and nothing can be rolled back without the other.

# A rollback that has finished leaves no file of ours in force, and no cluster, pool or kernel argument in the state.
is_applied() {
	state=/var/lib/pghuge/state.json
	grep -Eqs '^[^#]*hugepages|^ExecStartPre=-[+]' /etc/sysctl.d/zz-pghuge.conf \
		/etc/default/grub.d/zz-pghuge.cfg /etc/systemd/system/*.d/pghuge.conf ||
		grep -Eqs '^  "(clusters|pools|boot_args|disabled|leaving)":' "$state" ||
		{ [ ! -e "$state" ] && grep -qs . /var/lib/pghuge/run-*.json; }
}

# node_exporter would go on serving the last check's result. A drop-in may have moved the file.
remove_metrics() {
	{
		echo /var/lib/prometheus/node-exporter/pghuge.prom
		sed -n 's/^ *Environment *=.*PGHUGE_METRICS="\{0,1\}\([^" ]*\).*/\1/p' \
			/etc/systemd/system/pghuge-check.service /etc/systemd/system/pghuge-check.service.d/*.conf 2>/dev/null
	} | while read -r file; do
		if [ -f "$file" ] && grep -qs '^pghuge_check_state ' "$file"; then
			rm -f "$file" || true
		fi
	done
}

# The timer of a scheduled restart is in no package's list of files.
remove_window_timer() {
	if [ -e /etc/systemd/system/pghuge-window.timer ]; then
		echo 'pghuge: warning: a restart was scheduled, and will not happen.' >&2
	fi
	rm -f /etc/systemd/system/timers.target.wants/pghuge-window.timer \
		/etc/systemd/system/pghuge-window.timer /etc/systemd/system/pghuge-window.service
}

if [ "$1" -eq 0 ]; then
	remove_window_timer
	remove_metrics
fi
if [ "$1" -eq 0 ] && is_applied; then
	cat >&2 <<-'END'
		pghuge: warning: the resize protection is gone. The huge page pool and each cluster's
		huge_pages stay as they are, and nothing refits the pool: a cluster with huge_pages = on may
		not start with more shared memory, and the host may not boot with less RAM.
		To undo them, install pghuge again and run `pghuge rollback --all`.
	END
fi
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
