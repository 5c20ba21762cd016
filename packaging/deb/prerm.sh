#!/bin/sh
# A timer that was left running would fail at every tick.
set -e

if [ "$1" = remove ] && [ -z "${DPKG_ROOT-}" ] && [ -d /run/systemd/system ]; then
	for timer in /usr/lib/systemd/system/pghuge*.timer /etc/systemd/system/pghuge-window.timer; do
		if [ -e "$timer" ]; then
			deb-systemd-invoke stop "${timer##*/}" >/dev/null || true
		fi
	done
	# A check that is under way would write its metrics after they have been removed.
	deb-systemd-invoke stop pghuge-check.service >/dev/null 2>&1 || true
fi
