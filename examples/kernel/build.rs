//! Links the module to import its memory, with a small stack.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_ARCH").as_deref() == Ok("wasm32") {
        for flag in ["--import-memory", "-zstack-size=65536"] {
            println!("cargo::rustc-link-arg-cdylib={flag}");
        }
    }
}
