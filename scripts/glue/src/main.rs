//! The part of the `wasm-bindgen` command that the build uses. It has a sixth of the command's
//! dependencies, most of which serve its test runner.

use anyhow::{Result, bail};
use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<()> {
    let mut bindgen = Bindgen::new();
    bindgen.typescript(true).omit_default_module_path(false);
    let mut out_dir = None;
    for argument in std::env::args().skip(1) {
        match argument.split_once('=').unwrap_or((&argument, "")) {
            ("--target", "web") => _ = bindgen.web(true)?,
            ("--omit-default-module-path", "") => _ = bindgen.omit_default_module_path(true),
            ("--remove-producers-section", "") => _ = bindgen.remove_producers_section(true),
            ("--remove-name-section", "") => _ = bindgen.remove_name_section(true),
            ("--out-name", name) => _ = bindgen.out_name(name),
            ("--out-dir", folder) => out_dir = Some(folder.to_owned()),
            _ if argument.starts_with("--") => bail!("scripts/glue does not take {argument}"),
            _ => _ = bindgen.input_path(&argument),
        }
    }
    let Some(out_dir) = out_dir else {
        bail!("--out-dir=FOLDER is missing");
    };
    bindgen.generate(out_dir)
}
