#!/usr/bin/env bash
# Installs the tools that check the packages and the Ansible collection, on a Debian host.
set -euo pipefail

missing=()
for package in ansible-core ansible-lint fish lintian man-db openssh-client qemu-user rpm zsh; do
	status=$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null || true)
	[[ $status == installed ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
	echo "cannot install ${missing[*]}: run $0 as root on a Debian host" >&2
	exit 1
fi
echo "Installing ${missing[*]}..." >&2
apt-get -qq update
DEBIAN_FRONTEND=noninteractive apt-get -qq --no-install-recommends --option DPkg::Lock::Timeout=300 \
	--option DPkg::Options::=--force-unsafe-io install "${missing[@]}" >/dev/null
