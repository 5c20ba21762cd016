#!/bin/bash
# Runs as init in the arm64 guest's first boot, and does what it needs of the packages' own scripts.
set -euo pipefail
# shellcheck source=test/lab/platforms/common-guest.sh
source /lab/common-guest.sh

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -o remount,rw /dev/vda2 /
mkdir /dev/shm
ln -s /proc/self/fd /dev/fd

rm -rf /var/{lock,run}
ln -s /run /run/lock /var
ln -s mawk /usr/bin/awk
ln -s which.debianutils /usr/bin/which
cp /usr/share/base-passwd/passwd.master /etc/passwd
cp /usr/share/base-passwd/group.master /etc/group
cp /usr/share/libc-bin/nsswitch.conf /etc
cp /usr/share/openssh/sshd_config /etc/ssh
cp /usr/share/grub/default/grub /etc/default
cp /usr/share/postgresql-common/createcluster.conf /etc/postgresql-common
for stack in auth account password session session-noninteractive; do
	echo "${stack%-*} required pam_permit.so" >"/etc/pam.d/common-$stack"
done
ldconfig
systemd-sysusers
systemd-sysusers --inline 'u postgres - - /var/lib/postgresql /bin/bash'
install -d -o postgres -g postgres /{etc,var/lib,run}/postgresql
systemctl enable ssh.service postgresql.service
touch /etc/ssh/ssh_host_none # configure_ssh expects keys to remove

configure_guest
configure_grub
sed -i s/ttyS0/ttyAMA0/ /etc/default/grub /etc/systemd/system/ssh.service.d/lab.conf
# A test picks the kernel with grub-set-default.
sed -i 's/^GRUB_DEFAULT=.*/GRUB_DEFAULT=saved\nGRUB_DISABLE_SUBMENU=y/' /etc/default/grub
update-grub

mount -o remount,ro /
echo 'lab: the guest is set up'
exec busybox poweroff -f
