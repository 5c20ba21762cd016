#!/usr/bin/env bash
# Prints the licences and notices of everything that is linked into pghuge.
set -euo pipefail
cd "$(dirname "$0")/.."

notices_of() {
	local name=$1 dir=$2 file found=
	for file in "$dir"/{LICEN[CS]E,COPYING,NOTICE,PATENTS}* "$dir"/[Ll]icen[cs]e{,.txt,.md}; do
		if [[ -f $file ]]; then
			printf '\n==== %s: %s ====\n\n' "$name" "${file##*/}"
			cat "$file"
			found=yes
		fi
	done
	[[ -n $found ]]
}

echo 'pghuge is linked with the software below. These terms are theirs, not those of pghuge itself.'

# Distributions move the licence out of GOROOT. The Go project's modules, listed below, carry the same one.
notices_of 'The Go standard library' "$(go env GOROOT)" ||
	notices_of 'The Go standard library' "$(go list -m -f '{{.Dir}}' golang.org/x/sys)"

CGO_ENABLED=0 go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/pghuge |
	sort -u | while read -r module version dir; do
	if ! notices_of "$module $version" "$dir"; then
		echo "cannot find the licence of $module in $dir" >&2
		exit 1
	fi
done
