#!/usr/bin/env bash
# Downloads into ./debs the packages that ./wanted lists, with all that ./tree lacks for them.
set -euo pipefail

# shellcheck disable=SC2016 # apt expands $(REPO_URI)
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' 'Component: main' | sed -n 1p)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
mkdir -p lists/partial debs/partial
apt=(
	apt-get -qq -o APT::Sandbox::User=root -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=/nonexistent
	-o Dir::State::Lists="$PWD/lists" -o Dir::State::status="$PWD/tree/rootfs/var/lib/dpkg/status"
	-o Dir::State::extended_states="$PWD/lists/extended_states"
	-o Dir::Cache::archives="$PWD/debs" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=
)
"${apt[@]}" update
xargs --arg-file wanted "${apt[@]}" install --download-only --reinstall --no-install-recommends
rm -r lists debs/partial debs/lock
