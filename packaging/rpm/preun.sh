#!/bin/sh
# $1 counts the versions that will be left: 0 on removal, more on an upgrade.

if [ "$1" -eq 0 ]; then
	for unit in /usr/lib/systemd/system/pghuge*; do
		systemctl --no-reload --quiet disable "${unit##*/}" || true
	done
	if [ -d /run/systemd/system ]; then
		systemctl stop 'pghuge*.timer' || true
	fi
fi
