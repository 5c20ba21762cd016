#!/usr/bin/env bash
# The container's first process. /proc/sys and /sys are the host's and read-only, and this opens only the pool's files.
set -euo pipefail
shopt -s nullglob

# pghuge wants the directory writable, so each other setting in it gets a read-only mount of its own.
for setting in /proc/sys/vm/*; do
	case ${setting##*/} in
	nr_hugepages | nr_overcommit_hugepages | compact_memory) ;;
	*) mount --bind "$setting" "$setting" ;;
	esac
done
for dir in /proc/sys/vm /sys/kernel/mm/hugepages /sys/devices/system/node/node*/hugepages; do
	mount --rbind "$dir" "$dir"
	mount -o remount,rw "$dir"
done
exec /sbin/init
