//! MiniLM on rten, as a WebAssembly module with plain exports. runtime.ts drives it.
#![allow(
    clippy::box_collection,
    clippy::boxed_local,
    reason = "JavaScript holds each buffer as one pointer"
)]

use std::cell::RefCell;

use rten::{Model, ValueView};

// These lines are all that a runtime adds. The condition serves the benchmark's comparison.
#[cfg(not(any(feature = "dlmalloc", feature = "talc")))]
mod heap {
    #[global_allocator]
    static HEAP: tensorheap::GlobalHeap = tensorheap::GlobalHeap::new();
    tensorheap::export_heap!(HEAP);
}

#[cfg(all(feature = "talc", target_arch = "wasm32"))]
#[global_allocator]
static TALC: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

thread_local! {
    /// The last error's text, or the last run's output.
    static REPLY: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Room for the caller's bytes, which `load` or `run` then takes over.
#[unsafe(no_mangle)]
extern "C" fn new_buffer(len: usize) -> Box<Vec<u8>> {
    Box::new(vec![0; len])
}

#[unsafe(no_mangle)]
extern "C" fn buffer_start(buffer: &mut Vec<u8>) -> *mut u8 {
    buffer.as_mut_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn reply_start() -> *const u8 {
    REPLY.with_borrow(|reply| reply.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn reply_len() -> usize {
    REPLY.with_borrow(Vec::len)
}

#[unsafe(no_mangle)]
extern "C" fn drop_reply() {
    REPLY.take();
}

/// Loads an ONNX file. On null, the reply says why.
#[unsafe(no_mangle)]
extern "C" fn load(file: Box<Vec<u8>>) -> Option<Box<Model>> {
    let model = Model::load(*file).inspect_err(|error| REPLY.set(error.to_string().into()));
    model.ok().map(Box::new)
}

#[unsafe(no_mangle)]
extern "C" fn unload(_model: Box<Model>) {}

/// Runs `batch` rows of 32-bit token ids. The reply is the hidden states, or on false the reason.
#[unsafe(no_mangle)]
extern "C" fn run(model: &Model, ids: Box<Vec<u8>>, batch: usize) -> bool {
    let (words, _) = ids.as_chunks();
    let ids: Vec<i32> = words.iter().copied().map(i32::from_le_bytes).collect();
    let states = hidden_states(model, &ids, batch);
    REPLY.set(match &states {
        Ok(states) => states.iter().flat_map(|x| x.to_le_bytes()).collect(),
        Err(error) => error.to_string().into(),
    });
    states.is_ok()
}

fn hidden_states(
    model: &Model,
    ids: &[i32],
    batch: usize,
) -> Result<Vec<f32>, Box<dyn std::error::Error>> {
    let shape = [batch, ids.len().checked_div(batch).ok_or("no rows")?];
    let (mask, types) = (vec![1; ids.len()], vec![0; ids.len()]);
    let mut inputs = Vec::new();
    for (name, data) in [
        ("input_ids", ids),
        ("attention_mask", &mask),
        ("token_type_ids", &types),
    ] {
        let value = ValueView::from_shape(shape, data)?;
        inputs.push((model.node_id(name)?, value.into()));
    }
    let [states] = model.run_n(inputs, [model.node_id("last_hidden_state")?], None)?;
    Ok(states.into_shape_vec::<f32, 3>()?.1)
}
