#!/usr/bin/env bash
# Prints the checkout's version in a form that both dpkg and rpm take and sort rightly. With 1.2.0 in the file VERSION,
# that is 1.2.0 at the tag v1.2.0, 1.2.0~57.gabc1234 on the way there, and 1.2.0+3.gabc1234 three commits later.
set -euo pipefail
cd "$(dirname "$0")/.."

release=$(<VERSION)
if ! commit=$(git rev-parse --short HEAD 2>/dev/null); then
	echo "$release"
	exit
fi
if ! git diff --quiet HEAD; then
	commit+=.dirty
fi
if ! git merge-base --is-ancestor "v$release" HEAD 2>/dev/null; then
	echo "$release~$(git rev-list --count HEAD).g$commit"
	exit
fi
commits=$(git rev-list --count "v$release..HEAD")
if ((commits > 0)) || [[ $commit == *.dirty ]]; then
	release+=+$commits.g$commit
fi
echo "$release"
