#!/bin/sh
# Enables the guard, which idles until a pool is persisted. Starts nothing.
set -e

case $1 in
configure | abort-upgrade | abort-remove | abort-deconfigure)
	# This holds on a first install, and later unless the operator has disabled the guard.
	if deb-systemd-helper --quiet was-enabled pghuge-guard.service; then
		deb-systemd-helper enable pghuge-guard.service >/dev/null || true
	else
		deb-systemd-helper update-state pghuge-guard.service >/dev/null || true
	fi
	if [ -z "${DPKG_ROOT-}" ] && [ -d /run/systemd/system ]; then
		systemctl --system daemon-reload || true
	fi
	;;
esac
