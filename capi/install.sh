#!/usr/bin/env bash
# Copies libcolib, its headers and its pkg-config file to PREFIX, after
# `cargo build --release --manifest-path capi/Cargo.toml`.
set -euo pipefail
capi=$(dirname "$0")
prefix=${1:?usage: install.sh PREFIX [FOLDER_OF_THE_BUILD]}
built=${2:-${CARGO_TARGET_DIR:-$capi/../target}/release}

install -D -m 755 -t "$prefix/lib" "$built/libcolib.so"
install -D -m 644 -t "$prefix/lib" "$built/libcolib.a"
install -D -m 644 -t "$prefix/include/colib" "$capi"/include/*.h
# A program that was linked against libco's CMake build asks for this name.
ln -sf libcolib.so "$prefix/lib/libcolib.so.0.5"
mkdir -p "$prefix/lib/pkgconfig"
sed -e 1d -e '/^libdir=/c libdir=${pcfiledir}/..' \
    -e '/^includedir=/c includedir=${pcfiledir}/../../include/colib' \
    "$capi/colib.pc" >"$prefix/lib/pkgconfig/colib.pc"
