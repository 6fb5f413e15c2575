//! The part of onnx.proto that this module reads: field numbers, by message.

pub mod model {
    pub const IR_VERSION: u32 = 1;
    pub const GRAPH: u32 = 7;
    pub const OPSET_IMPORT: u32 = 8;
    pub const FUNCTIONS: u32 = 25;
}

pub mod opset {
    pub const DOMAIN: u32 = 1;
    pub const VERSION: u32 = 2;
}

pub mod function {
    pub const NODE: u32 = 7;
}

pub mod graph {
    pub const NODE: u32 = 1;
    pub const INITIALIZER: u32 = 5;
    pub const INPUT: u32 = 11;
    pub const OUTPUT: u32 = 12;
    pub const VALUE_INFO: u32 = 13;
    pub const SPARSE_INITIALIZER: u32 = 15;
}

pub mod node {
    pub const INPUT: u32 = 1;
    pub const OUTPUT: u32 = 2;
    pub const NAME: u32 = 3;
    pub const OP_TYPE: u32 = 4;
    pub const ATTRIBUTE: u32 = 5;
    pub const DOMAIN: u32 = 7;
}

pub mod attribute {
    pub const NAME: u32 = 1;
    pub const FLOAT: u32 = 2;
    pub const INT: u32 = 3;
    pub const TENSOR: u32 = 5;
    pub const GRAPH: u32 = 6;
    pub const INTS: u32 = 8;
    pub const TENSORS: u32 = 10;
    pub const GRAPHS: u32 = 11;
    pub const TYPE: u32 = 20;
    pub const SPARSE_TENSOR: u32 = 22;

    /// Values of `TYPE`.
    pub const IS_FLOAT: u64 = 1;
    pub const IS_INT: u64 = 2;
    pub const IS_INTS: u64 = 7;
}

pub mod sparse {
    pub const VALUES: u32 = 1;
    pub const INDICES: u32 = 2;
}

pub mod tensor {
    pub const DIMS: u32 = 1;
    pub const DATA_TYPE: u32 = 2;
    pub const FLOAT_DATA: u32 = 4;
    pub const NAME: u32 = 8;
    pub const RAW_DATA: u32 = 9;
    pub const DOUBLE_DATA: u32 = 10;
    pub const EXTERNAL_DATA: u32 = 13;
    pub const DATA_LOCATION: u32 = 14;

    /// The value of `DATA_LOCATION` for external data.
    pub const IS_EXTERNAL: u64 = 1;
    /// The fields whose bytes are the elements, just as external data stores them.
    pub const PAYLOADS: [u32; 3] = [RAW_DATA, FLOAT_DATA, DOUBLE_DATA];
    /// Every field that says what or where the elements are.
    pub const STORAGE: [u32; 10] = [3, 4, 5, 6, 7, 9, 10, 11, EXTERNAL_DATA, DATA_LOCATION];
}

/// An entry of a tensor's external data.
pub mod entry {
    pub const KEY: u32 = 1;
    pub const VALUE: u32 = 2;
}

/// `ValueInfoProto`, and the messages within it that lead to a dimension.
pub mod info {
    pub const NAME: u32 = 1;
    pub const TYPE: u32 = 2;
    pub const TENSOR_TYPE: u32 = 1;
    pub const ELEMENT_TYPE: u32 = 1;
    pub const SHAPE: u32 = 2;
    pub const DIM: u32 = 1;
    pub const DIM_VALUE: u32 = 1;
    pub const DIM_PARAM: u32 = 2;
}

/// `TensorProto.DataType`.
pub mod data_type {
    pub const FLOAT: u32 = 1;
    pub const UINT8: u32 = 2;
    pub const INT8: u32 = 3;
    pub const INT32: u32 = 6;
    pub const INT64: u32 = 7;
    pub const FLOAT16: u32 = 10;
    pub const DOUBLE: u32 = 11;

    /// The size of an element. Strings have none.
    pub fn bits(data_type: u32) -> Option<u64> {
        Some(match data_type {
            25 | 26 => 2,
            21..=23 => 4,
            2 | 3 | 9 | 17..=20 | 24 => 8,
            4 | 5 | 10 | 16 => 16,
            1 | 6 | 12 => 32,
            7 | 11 | 13 | 14 => 64,
            15 => 128,
            _ => return None,
        })
    }

    /// Whether onnxruntime-web takes a typed array of it as an input.
    pub fn can_be_fed(data_type: u32) -> bool {
        matches!(data_type, 1..=7 | 9..=13 | 21 | 22)
    }
}

/// The messages that lead to tensors.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Kind {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    Sparse,
    Tensor,
}

impl Kind {
    /// What the field `number` holds, if it is one of these messages.
    pub fn child(self, number: u32) -> Option<Kind> {
        use Kind::*;
        Some(match (self, number) {
            (Model, model::GRAPH) | (Attribute, attribute::GRAPH | attribute::GRAPHS) => Graph,
            (Model, model::FUNCTIONS) => Function,
            (Function, function::NODE) | (Graph, graph::NODE) => Node,
            (Node, node::ATTRIBUTE) => Attribute,
            (Graph, graph::SPARSE_INITIALIZER) | (Attribute, attribute::SPARSE_TENSOR) => Sparse,
            (Graph, graph::INITIALIZER)
            | (Attribute, attribute::TENSOR | attribute::TENSORS)
            | (Sparse, sparse::VALUES | sparse::INDICES) => Tensor,
            _ => return None,
        })
    }
}
