#!/usr/bin/env bash
# Runs in the guest, once, for the steps that need the disk as a block device.
set -euo pipefail

mkfs.vfat -F 32 -n ESP /dev/vda2
grub-install --target=i386-pc /dev/vda
update-grub
