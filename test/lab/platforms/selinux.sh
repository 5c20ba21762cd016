#!/usr/bin/env bash
# Makes ./disk.raw for x86-64 with Debian's SELinux policy and rpm, and ./vmlinuz and ./initrd to boot it with.
set -euo pipefail
# shellcheck source=test/lab/platforms/common.sh
source common.sh

bootstrap minbase amd64 linux-image-cloud-amd64 selinux-policy-default policycoreutils selinux-utils rpm
kernel=$(basename rootfs/usr/lib/modules/*)
write_initramfs "$kernel"
cp "rootfs/boot/vmlinuz-$kernel" vmlinuz
cp "rootfs/boot/initrd.img-$kernel" initrd
prepare_guest selinux-guest.sh

# These mounts end with the mount namespace that the harness runs this script in.
mount -t proc proc rootfs/proc
mount -t tmpfs tmpfs rootfs/dev/shm
env -i "$(command -v chroot)" rootfs /lab/setup.sh
umount rootfs/proc rootfs/dev/shm

# Labelling here takes seconds, and in the guest minutes and a reboot.
chroot rootfs setfiles -F /etc/selinux/default/contexts/files/file_contexts /
pack
