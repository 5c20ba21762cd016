#!/usr/bin/env bash
# Fails if the exported Go API has changed incompatibly since a release. Usage: api.sh COMMIT
set -euo pipefail
cd "$(dirname "$0")/.."
release=${1:?usage: $0 COMMIT}

if ! git cat-file -e "$release^{commit}"; then
	echo "cannot find the release $release: in a shallow clone, run git fetch --unshallow" >&2
	exit 1
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/release"
git archive "$release" | tar -x -C "$work/release"
go -C tools build -o "$work/apidiff" golang.org/x/exp/cmd/apidiff

# With -trimpath the build cache serves the release from any directory.
GOFLAGS="$(go env GOFLAGS) -trimpath"
export GOFLAGS
# apidiff cannot follow an alias into another package, and reports each use of such a type as changed into itself.
# policies/release_test.go holds those types to the release instead.
without_moves() {
	sed -E -e 's,github.com/pghuge/pghuge/internal/finding\.,,g' -e '/^- [A-Za-z.]+: changed from (.+) to \1$/d'
}

status=0
for package in agent policies actions plan; do
	(cd "$work/release" && "$work/apidiff" -w "$work/$package.api" "./$package")
	# apidiff exits with 0 whatever it finds.
	changes=$("$work/apidiff" -incompatible "$work/$package.api" "./$package" | without_moves)
	if [[ -n $changes ]]; then
		printf '%s is incompatible with release %s:\n%s\n' "$package" "$release" "$changes" >&2
		status=1
	fi
done
exit "$status"
