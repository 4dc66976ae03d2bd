//! Keeps the section in which pgrx describes the extension's SQL, which some linkers would drop.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,--no-gc-sections");
}
