//! Names the shared library, so that a program which is linked to it by path does not keep the path.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcolib.so");
}
