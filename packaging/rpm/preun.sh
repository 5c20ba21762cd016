#!/bin/sh
# $1 counts the versions that will be left: 0 on removal, more on an upgrade.

if [ "$1" -eq 0 ]; then
	for unit in /usr/lib/systemd/system/pghuge*; do
		systemctl --no-reload --quiet disable "${unit##*/}" || true
	done
	if [ -d /run/systemd/system ]; then
		# A check that is under way would write its metrics after they have been removed.
		systemctl stop 'pghuge*.timer' pghuge-check.service || true
	fi
fi
