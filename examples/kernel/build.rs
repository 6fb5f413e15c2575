//! Links the module to import its memory, and to say where its own stack and data end.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_ARCH").as_deref() == Ok("wasm32") {
        for flag in [
            "--import-memory",
            "--export=__heap_base",
            "-zstack-size=65536",
        ] {
            println!("cargo::rustc-link-arg-cdylib={flag}");
        }
    }
}
