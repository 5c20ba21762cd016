#!/usr/bin/env bash
# The steps on the host that every platform's recipe shares. They work on ./rootfs.
set -euo pipefail

# bootstrap VARIANT ARCHITECTURE PACKAGE... makes Debian 13 with PostgreSQL 17 and a Linux 7.x kernel.
bootstrap() {
	local variant=$1 architecture=$2 mirror
	shift 2
	# shellcheck disable=SC2016 # apt expands $(REPO_URI)
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' 'Component: main' | sed -n 1p)
	: "${mirror:?cannot find a Debian mirror in the apt lists: run scripts/setup-vm.sh}"
	apt-config dump Acquire::http Acquire::https Acquire::Check-Date Acquire::Check-Valid-Until >apt.conf

	mkdir -p seed/etc/{apt/preferences.d,postgresql-common/createcluster.d}
	cat >seed/etc/apt/preferences.d/kernel.pref <<-END
		Package: src:linux:any src:linux-signed-$architecture:any src:linux-base:any
		Pin: release n=trixie-backports
		Pin-Priority: 500
	END
	echo 'create_main_cluster = false' >seed/etc/postgresql-common/createcluster.d/lab.conf

	# tiny-initramfs satisfies the kernel's package in no time. write_initramfs replaces what it makes.
	# shellcheck disable=SC2016 # mmdebstrap gives each hook the root as $1
	mmdebstrap --mode=root --variant="$variant" --architectures="$architecture" \
		--keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
		--aptopt=apt.conf \
		--dpkgopt=force-unsafe-io \
		--dpkgopt='path-exclude=/usr/share/doc/*' \
		--dpkgopt='path-exclude=/usr/share/locale/*' \
		--include='?essential' \
		--include='systemd systemd-sysv udev dbus procps kmod iproute2 openssh-server postgresql' \
		--include="busybox-static tiny-initramfs $*" \
		--setup-hook='cp -r seed/etc "$1"' \
		trixie rootfs "deb $mirror trixie main" "deb $mirror trixie-backports main"
	rm -r seed rootfs/etc/postgresql-common/createcluster.d/lab.conf
}

# load_module KERNEL MODULE TREE puts a module into an initramfs, after those it needs, unless it is built in.
load_module() {
	local kernel=$1 name=${2//-/_} tree=$3 file needed
	file=$(find "rootfs/usr/lib/modules/$kernel" -name "${name//_/[-_]}.ko.xz")
	[[ -n $file && ! -e $tree/$name.ko ]] || return 0
	xz --decompress --stdout "$file" >"$tree/$name.ko"
	for needed in $(sed -zn 's/^depends=//p' "$tree/$name.ko" | tr ',\0' '  '); do
		load_module "$kernel" "$needed" "$tree"
	done
	echo "/busybox insmod /$name.ko" >>"$tree/init"
}

# write_initramfs KERNEL loads every driver that the guest needs, so that the disk can do without modules.
write_initramfs() {
	local kernel=$1 module
	mkdir -p initramfs/{dev,root}
	cp rootfs/usr/bin/busybox initramfs
	install -m 755 <(echo '#!/busybox sh') initramfs/init
	for module in virtio_blk virtio_net virtio_rng ext4; do
		load_module "$kernel" "$module" initramfs
	done
	cat >>initramfs/init <<-'END'
		/busybox mount -t devtmpfs devtmpfs /dev
		/busybox mount -t ext4 -o ro /dev/vda2 /root
		/busybox mount -o move /dev /root/dev
		exec /busybox switch_root /root "${lab_init:-/sbin/init}"
	END
	(cd initramfs && find . | cpio --quiet --create --format=newc) >"rootfs/boot/initrd.img-$kernel"
	rm -r initramfs "rootfs/usr/lib/modules/$kernel/kernel"
}

# prepare_guest SCRIPT gives the guest its ssh keys, and /lab/setup.sh to finish it from the inside.
prepare_guest() {
	ssh-keygen -q -t ed25519 -N '' -C lab -f client_key
	ssh-keygen -q -t ed25519 -N '' -C lab -f host_key
	install -D -m 600 client_key.pub rootfs/root/.ssh/authorized_keys
	install -m 600 host_key rootfs/etc/ssh/lab_host_key
	install -D -m 755 "$1" rootfs/lab/setup.sh
	# The default image's functions, without the calls that follow them.
	sed '/^configure_host$/,$d' configure.sh >rootfs/lab/configure.sh
	cp common-guest.sh rootfs/lab
}

# pack makes ./disk.raw, whose first partition is left for a boot loader.
pack() {
	truncate --size 4G disk.raw
	sfdisk --quiet disk.raw <<-END
		label: gpt
		start=1MiB,  size=63MiB,   type="EFI System"
		start=64MiB, size=3968MiB, type="Linux filesystem"
	END
	mke2fs -q -t ext4 -L root -d rootfs -E offset=$((64 << 20)),assume_storage_prezeroed=1 disk.raw 3968M
	rm -r --one-file-system rootfs
}
