#!/usr/bin/env bash
# Configures ./rootfs, which then is the tree of both the guest and the container.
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
