//! The pool against the shadow model.
#![cfg_attr(fuzzing, no_main)]

#[path = "../../tests/common/mod.rs"]
mod common;
#[macro_use]
mod entry;

use common::{
    allocator::Rationed,
    model::{Faults, run},
    script::Script,
};

#[global_allocator]
static ALLOCATOR: Rationed = Rationed;

fn check(script: Script) {
    run(&script.setup, &script.ops, Faults::default());
}

entry!(check, Script);
