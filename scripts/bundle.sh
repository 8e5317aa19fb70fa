#!/bin/bash
# Packs the built programs, tests and their libraries into build/bundle.tar.xz, for a machine with no compiler.
# There, `tar -xf build/bundle.tar.xz` in a checkout gives a working build/bin and build/lib.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install-packages.sh patchelf xz-utils

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage"/{own,others}/build/lib "$stage/own/build/bin"

# The C and C++ run times are on every machine. CUDA is opened at run time, and so is not listed.
mapfile -t libraries < <(ldd build/bin/* |
  awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|tenon)\.so/ { print $3 }' | sort -u)

# Other projects' libraries take longest to compress and rarely change, so their part of the archive is kept. It lacks
# the two blocks that end a tar file, and xz reads streams one after another, so the parts can simply be joined.
others=build/bundle-libraries-$(stat -Lc '%n %s %Y' "${libraries[@]}" | sha256sum | cut -c-16).xz
if [ ! -f "$others" ]; then
  cp -L "${libraries[@]}" "$stage/others/build/lib"
  patchelf --set-rpath '$ORIGIN' "$stage"/others/build/lib/*
  tar -C "$stage/others" -b1 -c build | head -c -1024 | xz >"$stage/others.xz"
  mv "$stage/others.xz" "$others"
fi

cp build/bin/* "$stage/own/build/bin"
cp -P build/lib/libtenon.so* "$stage/own/build/lib"
find "$stage/own" -type f -exec strip {} +
patchelf --set-rpath '$ORIGIN/../lib' "$stage"/own/build/bin/*
patchelf --set-rpath '$ORIGIN' "$stage/own/build/lib/libtenon.so"
tar -C "$stage/own" -c build | xz -2 | cat "$others" - >"$stage/bundle.tar.xz"
mv "$stage/bundle.tar.xz" build/bundle.tar.xz
du -h build/bundle.tar.xz
