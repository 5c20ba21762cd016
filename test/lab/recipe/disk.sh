#!/usr/bin/env bash
# Configures ./rootfs and packs it into ./disk.raw, with no loop device.
set -euo pipefail

ssh-keygen -q -t ed25519 -N '' -C lab -f client_key
ssh-keygen -q -t ed25519 -N '' -C lab -f host_key
install -D -m 600 client_key.pub rootfs/root/.ssh/authorized_keys
install -m 600 host_key rootfs/etc/ssh/lab_host_key

# These mounts end with the mount namespace that the harness runs this script in.
mount -t proc proc rootfs/proc
mount -t tmpfs tmpfs rootfs/dev/shm
env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 "$(command -v chroot)" rootfs bash -c "$(<configure.sh)"
umount rootfs/proc rootfs/dev/shm

# The first boot has no boot loader yet.
cp rootfs/boot/vmlinuz-* vmlinuz
cp rootfs/boot/initrd.img-* initrd

# GRUB lives in the first partition. The second stays empty until a test installs systemd-boot.
truncate --size 8G disk.raw
sfdisk --quiet disk.raw <<-END
	label: gpt
	start=1MiB,   size=1MiB,    type="BIOS boot"
	start=2MiB,   size=254MiB,  type="EFI System"
	start=256MiB, size=7680MiB, type="Linux filesystem"
END
mke2fs -q -t ext4 -L root -d rootfs -E offset=$((256 << 20)),assume_storage_prezeroed=1 disk.raw 7680M

rm -r --one-file-system rootfs
