#!/usr/bin/env bash
# Installs what the VM and the container of test/lab need on a Debian host. Does nothing when it is all there.
# With the argument "platforms", that includes what its arm64 and SELinux guests need.
set -euo pipefail

packages=(e2fsprogs fdisk mmdebstrap openssh-client ovmf qemu-system-x86 qemu-utils systemd-container)
if [[ ${1-} == platforms ]]; then
	packages+=(cpio dosfstools mtools qemu-efi-aarch64 qemu-system-arm xz-utils)
fi

die() {
	echo "cannot set up the VM lab: $*" >&2
	exit 1
}

command -v apt-get >/dev/null || die "it needs a Debian host, and this one has no apt-get"

missing=()
for package in "${packages[@]}"; do
	status=$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null || true)
	[[ $status == installed ]] || missing+=("$package")
done

# Debian 12 got the keys of Debian 13 in a point release, so an installed keyring may be too old.
if ! compgen -G '/usr/share/keyrings/debian-archive-trixie-automatic.*' >/dev/null; then
	missing+=(debian-archive-keyring)
fi

# The image build reads the mirror from apt's package lists, which container images leave out.
lists=$(apt-get indextargets 'Origin: Debian' 'Identifier: Packages')

if ((${#missing[@]} == 0)) && [[ -n $lists ]]; then
	exit 0
fi

((EUID == 0)) || die "run $0 as root to update apt's lists and install: ${missing[*]:-nothing else}"

apt-get --quiet update
if ((${#missing[@]} > 0)); then
	DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes --no-install-recommends \
		--option DPkg::Lock::Timeout=300 install "${missing[@]}"
fi
