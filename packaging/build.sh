#!/usr/bin/env bash
# Builds the release archive and the Debian package, with their checksums, in target/dist.
# docs/installing.md describes the variables that it reads.
set -euo pipefail
umask 022
binary=${KEROLOX_BINARY:+$(realpath "$KEROLOX_BINARY")}
dist=${KEROLOX_DIST:+$(realpath --canonicalize-missing "$KEROLOX_DIST")}
cd "$(dirname "$0")/.."
dist=${dist:-$PWD/target/dist}
level=${KEROLOX_COMPRESSION:-9}
maintainer="${DEBFULLNAME:-Kerolox maintainers} <${DEBEMAIL:-maintainers@kerolox.invalid}>"

for need in dpkg-deb:dpkg dpkg-shlibdeps:dpkg-dev strip:binutils; do
    command -v "${need%:*}" >/dev/null ||
        { echo "There is no ${need%:*}. Install Debian's ${need#*:}." >&2; exit 1; }
done
if [ -z "$binary" ]; then
    cargo build --release --locked --package kerolox --bin kerolox --target-dir target
    binary=$PWD/target/release/kerolox
fi
version=$("$binary" --version)
version=${version#kerolox }
# For dpkg, only a tilde puts a pre-release before its release.
debian_version=${version/-/\~}-${KEROLOX_REVISION:-1}
architecture=$(dpkg --print-architecture)
# With the files' times fixed, the same sources give the same checksums.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(stat --format=%Y CHANGELOG.md)}

mkdir -p "$dist"
work=$(mktemp -d "$dist/work.XXXXXX")
trap 'rm -rf "$work"' EXIT

name=kerolox-$version-linux-$(uname -m)
archive=$work/$name
mkdir -p "$archive/completions"
strip --remove-section=.comment -o "$archive/kerolox" "$binary"
"$binary" completions bash >"$archive/completions/kerolox.bash"
"$binary" completions zsh >"$archive/completions/_kerolox"
"$binary" completions fish >"$archive/completions/kerolox.fish"
cp -r README.md README.zh-CN.md CHANGELOG.md LICENSE docs monitoring \
    packaging/{broker.conf,kerolox.service,seccomp.json} "$archive"
chmod -R u=rwX,go=rX "$archive"
tar --create --directory="$work" --sort=name --owner=0 --group=0 --numeric-owner \
    --mtime="@$SOURCE_DATE_EPOCH" "$name" | gzip --no-name "-$level" >"$dist/$name.tar.gz"

# dpkg-shlibdeps expects a source package's layout.
root=$work/debian/kerolox
place() {
    mkdir -p "$(dirname "$root/$2")"
    cp -r "$1" "$root/$2"
}
place "$archive/kerolox" usr/bin/kerolox
place "$archive/broker.conf" etc/kerolox/broker.conf
place "$archive/kerolox.service" usr/lib/systemd/system/kerolox.service
place "$archive/completions/kerolox.bash" usr/share/bash-completion/completions/kerolox
place "$archive/completions/_kerolox" usr/share/zsh/vendor-completions/_kerolox
place "$archive/completions/kerolox.fish" usr/share/fish/vendor_completions.d/kerolox.fish
for file in seccomp.json monitoring; do place "$archive/$file" "usr/share/kerolox/$file"; done
for file in README.md README.zh-CN.md docs; do place "$archive/$file" "usr/share/doc/kerolox/$file"; done
place packaging/debian/copyright usr/share/doc/kerolox/copyright
place packaging/debian/lintian-overrides usr/share/lintian/overrides/kerolox
for file in conffiles postinst prerm postrm; do place "packaging/debian/$file" "DEBIAN/$file"; done
gzip --no-name -9 <CHANGELOG.md >"$root/usr/share/doc/kerolox/changelog.gz"
gzip --no-name -9 >"$root/usr/share/doc/kerolox/changelog.Debian.gz" <<END
kerolox ($debian_version) unstable; urgency=medium

  * Kerolox $version. changelog.gz lists the changes.

 -- $maintainer  $(date --utc --rfc-email --date="@$SOURCE_DATE_EPOCH")
END
chmod -R u=rwX,go=rX "$root"
chmod 640 "$root/etc/kerolox/broker.conf"
chmod 755 "$root"/DEBIAN/{postinst,prerm,postrm}

{ echo "Maintainer: $maintainer"; cat packaging/debian/control; } >"$work/debian/control"
zcat "$root/usr/share/doc/kerolox/changelog.Debian.gz" >"$work/debian/changelog"
deb=kerolox_${debian_version}_$architecture.deb
cd "$work"
# The distribution's libraries come first, since only they belong to packages.
dpkg-shlibdeps "-l/usr/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)" "$root/usr/bin/kerolox"
dpkg-gencontrol "-P$root"
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
dpkg-deb --root-owner-group -Zgzip "-z$level" --build "$root" "$dist/$deb" >/dev/null

cd "$dist"
sha256sum "$name.tar.gz" "$deb" >SHA256SUMS
printf '%s\n' "$dist"/{"$name.tar.gz","$deb",SHA256SUMS}
