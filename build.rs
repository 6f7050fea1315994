//! Refuses, in plain words, a target or a feature that coloop cannot work on.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");

    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    let (os, arch, bits) = (target("OS"), target("ARCH"), target("POINTER_WIDTH"));
    if os != "linux" {
        println!("cargo::error=coloop is built on epoll and runs only on Linux, not on {os}");
    }
    // Stacks need a 64-bit address space, and `Events` needs poll's and epoll's bits to agree.
    if !matches!(arch.as_str(), "x86_64" | "aarch64") || bits != "64" {
        println!("cargo::error=coloop needs 64-bit x86-64 or aarch64, not {bits}-bit {arch}");
    }
    let is_static = target("FEATURE").split(',').any(|feature| feature == "crt-static");
    if env::var_os("CARGO_FEATURE_HOOK").is_some() && (target("ENV") != "gnu" || is_static) {
        println!("cargo::error=the feature `hook` wraps glibc, which must be linked dynamically");
    }
}
