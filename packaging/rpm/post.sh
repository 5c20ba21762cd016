#!/bin/sh
# Enables the guard, which idles until a pool is persisted. Starts nothing.
# $1 counts the versions that will be installed: 1 on a first install, more on an upgrade.

if [ "$1" -eq 1 ]; then
	systemctl --no-reload --quiet enable pghuge-guard.service || true
fi
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
