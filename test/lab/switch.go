package lab

// UseSystemdBoot installs systemd-boot on the EFI partition, mounted at /boot/efi from now on,
// with the running kernel's arguments in /etc/kernel/cmdline. GRUB's files stay in place.
// Follow it with Reboot(UEFI()).
func (vm *VM) UseSystemdBoot() {
	vm.t.Helper()
	vm.Run(`
sed -i 's/noauto,//' /etc/fstab
mount /boot/efi
sed 's/^BOOT_IMAGE=[^ ]* //' /proc/cmdline >/etc/kernel/cmdline
bootctl install --no-variables
kernel-install add "$(uname -r)" "/boot/vmlinuz-$(uname -r)"`)
}

// UseDracut replaces the initramfs with one that dracut builds from the guest's present
// configuration, sysctl.d included. GRUB uses it from the next boot.
func (vm *VM) UseDracut() {
	vm.t.Helper()
	vm.Run(`
dracut --force --hostonly --no-hostonly-cmdline --no-compress --nostrip --nohardlink --no-early-microcode \
	--modules 'base systemd systemd-initrd systemd-sysctl dracut-systemd rootfs-block kernel-modules' \
	--drivers virtio_blk "/boot/initrd.img-$(uname -r)"`)
}

// UseBasePages makes the [ARM64] guest's kernel with base pages of 4 or 16 kB GRUB's default, from the next boot.
// It is 4 at first.
func (vm *VM) UseBasePages(kB int) {
	vm.t.Helper()
	flavour := map[int]string{4: "cloud-arm64", 16: "arm64-16k"}[kB]
	vm.Run(`grub-set-default "$(grep -o -m1 "gnulinux-[^']*-` + flavour + `-advanced-[^']*" /boot/grub/grub.cfg)"`)
}
