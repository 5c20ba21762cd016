#!/usr/bin/env bash
# Packs ./tree/rootfs into ./disk.raw, with no loop device.
set -euo pipefail

cp tree/{client_key,host_key} .

# The first boot has no boot loader yet.
cp tree/rootfs/boot/vmlinuz-* vmlinuz
cp tree/rootfs/boot/initrd.img-* initrd

# GRUB lives in the first partition. The second stays empty until a test installs systemd-boot.
truncate --size 8G disk.raw
sfdisk --quiet disk.raw <<-END
	label: gpt
	start=1MiB,   size=1MiB,    type="BIOS boot"
	start=2MiB,   size=254MiB,  type="EFI System"
	start=256MiB, size=7680MiB, type="Linux filesystem"
END
mke2fs -q -t ext4 -L root -d tree/rootfs -E offset=$((256 << 20)),assume_storage_prezeroed=1 disk.raw 7680M
