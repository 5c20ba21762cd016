#!/usr/bin/env bash
# Makes ./disk.raw for arm64 with GRUB and two kernels, and ./vmlinuz and ./initrd for its first boot.
# No arm64 program runs here: the packages are only unpacked, and arm64-guest.sh does the rest.
set -euo pipefail
# shellcheck source=test/lab/platforms/common.sh
source common.sh

bootstrap extract arm64 mawk passwd grub-efi-arm64 linux-image-cloud-arm64 linux-image-arm64-16k
for modules in rootfs/usr/lib/modules/*; do
	mv "$modules/vmlinuz" "rootfs/boot/vmlinuz-${modules##*/}"
	write_initramfs "${modules##*/}"
done
cp rootfs/boot/vmlinuz-*-cloud-arm64 vmlinuz
cp rootfs/boot/initrd.img-*-cloud-arm64 initrd
prepare_guest arm64-guest.sh

# What grub-install does with Debian's prebuilt GRUB, which looks for its menu in EFI/debian.
mkdir -p esp/EFI/{BOOT,debian} rootfs/boot/grub/arm64-efi
cp rootfs/usr/lib/grub/arm64-efi/*.{mod,lst} rootfs/boot/grub/arm64-efi
cp rootfs/usr/lib/grub/arm64-efi/monolithic/grubaa64.efi esp/EFI/BOOT/BOOTAA64.EFI
cat >esp/EFI/debian/grub.cfg <<-'END'
	search --label root --set root
	set prefix=($root)/boot/grub
	configfile $prefix/grub.cfg
END
pack
mkfs.vfat -n ESP -C esp.raw $((63 << 10))
mcopy -i esp.raw -s esp/EFI ::
dd if=esp.raw of=disk.raw bs=1M seek=1 conv=notrunc,sparse status=none
rm -r esp esp.raw
