// Package lab runs tests in a real guest: Debian 13 with Linux 7.x, systemd, GRUB and the
// PostgreSQL cluster 17/main, under QEMU's software emulation and with no outside network.
//
//	func TestPoolSurvivesReboot(t *testing.T) {
//		t.Parallel()
//		vm := lab.Start(t)
//		vm.Write("/etc/sysctl.d/pool.conf", "vm.nr_hugepages = 8\n", 0o644)
//		vm.Reboot()
//		vm.Run("grep -x 8 /proc/sys/vm/nr_hugepages")
//	}
//
// [StartContainer] runs the same system under systemd-nspawn, at native speed and on the host's kernel.
//
// The host needs root and scripts/setup-vm.sh. The image is built on first use from the scripts
// in recipe/ and kept in /var/cache/pghuge-lab, or in $PGHUGE_LAB_DIR. Delete that directory
// to get newer Debian packages, or the gigabytes that each older recipe's image takes.
//
// Start is cheap, as it restores a snapshot. Boots are not, so let one serve several checks.
//
// For speed, the guest has a minimal initramfs, no getty, no timers, and no PAM in sshd, so
// scripts run in the cgroup of ssh.service.
//
// Installed in the guest but switched off: patroni, etcd and tuned (start their units),
// cloud-init (remove /etc/cloud/cloud-init.disabled and boot with [Seed]), systemd-boot
// ([VM.UseSystemdBoot]) and dracut ([VM.UseDracut]).
//
// [ARM64] and [SELinux] start other guests, which have none of those extras. Their images are built from the scripts
// in platforms/, and need "scripts/setup-vm.sh platforms".
package lab
