//! What `pkg-template/models/onnx` calls. A refusal is thrown as a string.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_wasm_bindgen::Serializer;
use wasm_bindgen::prelude::*;

use crate::file::listing::tensors_of;
use crate::file::loadable::Loadable;
use crate::file::scan;
use crate::plan;

type Reply = Result<JsValue, JsValue>;

fn reply(value: &impl Serialize) -> Reply {
    Ok(value.serialize(&Serializer::new())?)
}

fn read<T: DeserializeOwned>(value: JsValue) -> Result<T, JsValue> {
    Ok(serde_wasm_bindgen::from_value(value)?)
}

#[wasm_bindgen]
pub struct Scanner(scan::Scanner);

#[wasm_bindgen]
impl Scanner {
    #[wasm_bindgen(constructor)]
    pub fn new(size_bytes: f64) -> Self {
        Self(scan::Scanner::new(size_bytes as u64))
    }

    pub fn wanted(&self) -> Option<f64> {
        self.0.wanted().map(|at| at as f64)
    }

    pub fn feed(&mut self, window: &[u8]) -> Result<(), String> {
        self.0.feed(window)
    }

    pub fn finish(&mut self) -> Result<Vec<u8>, String> {
        self.0.finish()
    }

    pub fn externals(&self) -> Reply {
        reply(&self.0.externals)
    }

    #[wasm_bindgen(js_name = quantisesActivations)]
    pub fn quantises_activations(&self) -> bool {
        self.0.quantises_activations
    }
}

#[wasm_bindgen]
pub fn tensors(structure: &[u8]) -> Reply {
    reply(&tensors_of(structure))
}

#[wasm_bindgen]
pub fn whole(structure: &[u8], settings: JsValue) -> Reply {
    reply(&plan::whole(structure, &read(settings)?)?)
}

#[wasm_bindgen(js_name = withSubgraphsInline)]
pub fn with_subgraphs_inline(structure: &[u8], tag: &str) -> Reply {
    reply(&Loadable::with_subgraphs_inline(structure, tag)?)
}

#[wasm_bindgen(js_name = leastForStages)]
pub fn least_for_stages(structure: &[u8], settings: JsValue) -> Reply {
    reply(&plan::least_for_stages(structure, &read(settings)?))
}

#[wasm_bindgen]
pub fn probe(structure: &[u8], settings: JsValue) -> Reply {
    reply(&plan::probe(structure, &read(settings)?)?)
}

#[wasm_bindgen]
pub fn stages(structure: &[u8], settings: JsValue, shapes: JsValue) -> Reply {
    reply(&plan::stages(structure, &read(settings)?, &read(shapes)?)?)
}
