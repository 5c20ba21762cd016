#!/usr/bin/env bash
# Prints the checkout's version in a form that both dpkg and rpm take and sort rightly:
# 1.2.0 at the tag v1.2.0, 1.2.0~rc1 at v1.2.0-rc1, and 1.2.0+3.gabc1234 three commits later.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! commit=$(git rev-parse --short HEAD 2>/dev/null); then
	echo 0.0.0
	exit
fi
tag=$(git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null || true)
commits=$(git rev-list --count "${tag:+$tag..}HEAD")
version=$(tr - '~' <<<"${tag:-v0.0.0}")
if ! git diff --quiet HEAD; then
	commit+=.dirty
fi
if ((commits > 0)) || [[ $commit == *.dirty ]]; then
	version+=+$commits.g$commit
fi
echo "${version#v}"
