#!/usr/bin/env bash
# Packs what `make install` installs. `make package` runs this, and gives it its variables.
set -euo pipefail
cd "$(dirname "$0")/.."
: "${VERSION:?}" "${DIST:?}" "${ARCHES:?}" "${FORMATS:?}"
umask 022

cyclonedx=github.com/CycloneDX/cyclonedx-gomod/cmd/cyclonedx-gomod@v1.10.0
nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
# The maintainer is whoever builds them, by Debian's variables, then by git's settings, then by the account.
builder=${DEBFULLNAME:-$(git config user.name || id -un)}
address=${DEBEMAIL:-$(git config user.email || echo "$(id -un)@$(uname -n)")}
export MAINTAINER="$builder <$address>"
export VERSION ARCH TREE

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/out"

# Debian has its own place for zsh's completions, and wants a copyright file and a changelog.
debianize() {
	local share=$TREE/usr/share
	mv "$share"/zsh/{site-functions,vendor-completions}
	gzip -9n "$share/doc/pghuge/NOTICES"
	install -m 644 packaging/deb/copyright "$share/doc/pghuge"
	install -D -m 644 packaging/deb/lintian-overrides "$share/lintian/overrides/pghuge"
	printf 'pghuge (%s) unstable; urgency=medium\n\n  * See CHANGELOG.md in this directory.\n\n -- %s  %s\n' \
		"$VERSION" "$MAINTAINER" "$(date -uR -d "@$SOURCE_DATE_EPOCH")" | gzip -9n >"$share/doc/pghuge/changelog.gz"
}

for ARCH in $ARCHES; do
	name=pghuge-$VERSION-linux-$ARCH
	make --no-print-directory --silent install GOARCH="$ARCH" BIN="$work/pghuge" DESTDIR="$work/$name" PREFIX=/usr VERSION="$VERSION"
	gzip -9n "$work/$name"/usr/share/man/man?/*
	find "$work/$name" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
	for format in $FORMATS; do
		if [[ $format == sbom ]]; then
			CGO_ENABLED=0 go run "$cyclonedx" bin -json -noserial -notimestamp -std -version "v$VERSION" \
				-output "$work/out/$name.cdx.json" "$work/$name/usr/bin/pghuge"
			continue
		fi
		if [[ $format == tar ]]; then
			tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -czf "$work/out/$name.tar.gz" "$name"
			continue
		fi
		TREE=$work/$ARCH-$format
		cp -a "$work/$name" "$TREE"
		mv "$TREE"/usr/lib/systemd/system-preset/* "$TREE"
		rmdir "$TREE/usr/lib/systemd/system-preset"
		if [[ $format == deb ]]; then
			debianize
		fi
		find "$TREE" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
		CGO_ENABLED=0 go run "$nfpm" package --config packaging/nfpm.yaml --packager "$format" --target "$work/out" >/dev/null
	done
done

(cd "$work/out" && sha256sum pghuge* >SHA256SUMS)
mkdir -p "$DIST"
rm -f "$DIST"/pghuge[-_][0-9]*.{deb,rpm,tar.gz,cdx.json}
mv "$work"/out/* "$DIST"
cat "$DIST/SHA256SUMS"
