#!/usr/bin/env bash
# Installs Debian 13 with a Linux 7.x kernel into ./rootfs.
set -euo pipefail

packages=(
	systemd systemd-sysv udev dbus procps kmod iproute2 openssh-server
	initramfs-tools xz-utils grub-pc linux-image-cloud-amd64 postgresql
	# Installed but switched off, for the tests that need them: the guest has no network to fetch them.
	patroni python3-etcd etcd-server curl cloud-init tuned dracut-core systemd-boot dosfstools
	python3 python3-apt make sudo pgbouncer
	pacemaker pacemaker-cli-utils corosync resource-agents resource-agents-paf
)

# shellcheck disable=SC2016 # apt expands $(REPO_URI)
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' 'Component: main' | sed -n 1p)
if [[ -z $mirror ]]; then
	echo "cannot find a Debian mirror in this host's apt lists: run scripts/setup-vm.sh" >&2
	exit 1
fi

# mmdebstrap ignores the host's apt settings, and the mirror may be unusable without these.
apt-config dump Acquire::http Acquire::https Acquire::Check-Date Acquire::Check-Valid-Until >apt.conf

cat >kernel.pref <<-END
	Package: src:linux src:linux-signed-amd64 src:linux-base
	Pin: release n=trixie-backports
	Pin-Priority: 500
END

# The cluster and the initramfs are made by configure.sh, once their settings are in place.
# shellcheck disable=SC2016 # mmdebstrap gives each hook the root as $1
mmdebstrap --mode=root --variant=minbase --architectures=amd64 \
	--keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
	--aptopt=apt.conf \
	--dpkgopt=force-unsafe-io \
	--dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-exclude=/usr/share/locale/*' \
	--dpkgopt='path-exclude=/usr/share/man/*/*' \
	--include="${packages[*]}" \
	--setup-hook='cp kernel.pref "$1/etc/apt/preferences.d/"' \
	--setup-hook='mkdir -p "$1/etc/postgresql-common/createcluster.d"' \
	--setup-hook='echo "create_main_cluster = false" >"$1/etc/postgresql-common/createcluster.d/lab.conf"' \
	--essential-hook='chroot "$1" dpkg-divert --rename --add /usr/sbin/update-initramfs' \
	--essential-hook='ln -s /bin/true "$1/usr/sbin/update-initramfs"' \
	--customize-hook='rm "$1/usr/sbin/update-initramfs"' \
	--customize-hook='chroot "$1" dpkg-divert --rename --remove /usr/sbin/update-initramfs' \
	trixie rootfs "deb $mirror trixie main" "deb $mirror trixie-backports main"

# Packages that a test installs should meet a stock apt and dpkg.
rm rootfs/etc/apt/apt.conf.d/99mmdebstrap rootfs/etc/dpkg/dpkg.cfg.d/99mmdebstrap \
	rootfs/etc/postgresql-common/createcluster.d/lab.conf
: >rootfs/etc/apt/sources.list
