//! Options for linking the shared library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Otherwise a program that is linked to it by path keeps the path.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcolib.so");
    // Its handlers of signals and of a thread's end outlast a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
