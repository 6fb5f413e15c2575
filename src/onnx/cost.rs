//! Estimates of the wasm memory that ORT takes. They are meant to be a little too high.

use crate::file::schema::data_type;
use crate::graph::{Index, Model, Node, TOP, Value, Weight};

pub const MIB: u64 = 1 << 20;
/// ORT's memory starts at this size.
const FIRST_BYTES: u64 = 16 * MIB;
/// Its stack, its data and its operators' schemas.
const RUNTIME_BYTES: u64 = 12 * MIB;
const NODE_BYTES: u64 = 1536;

/// The budget within which the heap can reach `used_bytes`. It grows by 5% or more at a time.
pub fn budget_for(used_bytes: u64) -> u64 {
    used_bytes
        .saturating_add(used_bytes / 20)
        .div_ceil(MIB)
        .saturating_mul(MIB)
        .max(FIRST_BYTES)
}

/// The inverse of [`budget_for`].
pub fn usable_in(budget_bytes: u64) -> u64 {
    budget_bytes / 21 * 20
}

/// What ORT takes beside the weights in files, for a structure with that many nodes.
pub fn fixed_bytes(structure_bytes: usize, node_count: usize) -> u64 {
    RUNTIME_BYTES + 3 * structure_bytes as u64 + NODE_BYTES * node_count as u64
}

pub fn node_count(model: &Model) -> usize {
    model
        .family(TOP)
        .iter()
        .map(|&graph| &model.graphs[graph])
        .map(|graph| graph.nodes.len() + graph.weights.len())
        .sum()
}

/// Its size in a file, or 0 if it is part of the structure.
pub fn file_bytes(weight: &Weight) -> u64 {
    weight.range.map_or(0, |range| range.length_bytes)
}

/// Its size once it is converted to floats.
pub fn float_bytes(weight: &Weight) -> u64 {
    file_bytes(weight) * 32 / data_type::bits(weight.data_type).unwrap_or(32).min(32)
}

/// Whether ORT copies a constant at that input into a layout of its own while it loads.
pub fn packs(node: &Node, slot: usize) -> bool {
    let is_product =
        node.op.contains("MatMul") || node.op.contains("Gemm") || node.op.contains("Attention");
    slot > 0
        && node.op != "MatMulNBits"
        && (is_product
            || node.op.ends_with("LSTM")
            || matches!(node.op, "GRU" | "ConvTranspose" | "QLinearConv"))
}

/// The copies that ORT makes of a constant while it loads.
#[derive(Default)]
struct Copies {
    /// Those that stay, with the constant itself if it does.
    held_bytes: u64,
    /// Those that it computes, only to pack and free them.
    passing_bytes: u64,
}

/// Adds what comes of `value` to `copies`, and says whether ORT then frees the value itself.
fn count_copies(
    model: &Model,
    index: &Index,
    value: &Value,
    size_bytes: u64,
    depth: u32,
    copies: &mut Copies,
) -> bool {
    let (mut stays, mut is_packed) = (value.output_count > 0, false);
    for one in &value.uses {
        let node = model.node(one.place);
        let folded = index
            .result(model, one.place)
            .filter(|_| depth > 0 && one.slot == 0);
        // A subgraph cannot free what an outer graph has.
        stays |= one.place.graph != value.graph;
        match (node.op, folded) {
            ("Transpose" | "Reshape" | "Unsqueeze" | "Cast", Some(result)) => {
                let size_bytes = size_bytes * if node.op == "Cast" { 2 } else { 1 };
                if count_copies(model, index, result, size_bytes, depth - 1, copies) {
                    copies.passing_bytes = copies.passing_bytes.saturating_add(size_bytes);
                }
            }
            _ if packs(node, one.slot) => is_packed = true,
            _ => stays = true,
        }
    }
    // Nodes that pack one value alike share the result.
    let count = u64::from(stays) + u64::from(is_packed);
    copies.held_bytes = copies.held_bytes.saturating_add(count * size_bytes);
    !stays && !value.uses.is_empty()
}

/// What the weights take at the peak of a load in one session.
pub fn load_bytes(model: &Model) -> u64 {
    let Some(index) = Index::of(model) else {
        return 0;
    };
    let mut copies = Copies::default();
    let (mut hole_bytes, mut largest_bytes, mut last_bytes) = (0u64, 0, 0);
    for graph in model.family(TOP) {
        for weight in &model.graphs[graph].weights {
            let size_bytes = file_bytes(weight);
            let value = index.find(graph, weight.name);
            if !value
                .is_some_and(|value| count_copies(model, &index, value, size_bytes, 2, &mut copies))
            {
                continue;
            }
            // A packed weight is a little larger, so it seldom fits the hole of one of its size.
            if !(last_bytes / 2..last_bytes).contains(&size_bytes) {
                let share = if weight.data_type == data_type::FLOAT {
                    2
                } else {
                    4
                };
                hole_bytes = hole_bytes.saturating_add(size_bytes / share);
            }
            (largest_bytes, last_bytes) = (largest_bytes.max(size_bytes), size_bytes);
        }
    }
    let Copies {
        held_bytes,
        passing_bytes,
    } = copies;
    let spare_bytes = hole_bytes.saturating_add(largest_bytes / 2);
    [held_bytes, spare_bytes, passing_bytes, passing_bytes / 2]
        .into_iter()
        .fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    use super::*;
    use crate::testing::Sketch;

    #[test]
    fn a_tied_table_counts_for_each_copy() {
        let arena = Bump::new();
        let mut sketch = Sketch::new(&arena);
        sketch
            .input("ids", 7, "n")
            .floats("table", &[1024, 256])
            .node("Gather table ids -> h");
        assert_eq!(load_bytes(&sketch.model), MIB);
        sketch.node("Transpose table -> t; MatMul h t -> y");
        assert_eq!(load_bytes(&sketch.model), 7 * MIB / 2);
    }

    #[test]
    fn a_budget_holds_what_it_is_for() {
        assert!(
            (0..5000)
                .map(|step| step * 999_983)
                .all(|bytes| usable_in(budget_for(bytes)) + 20 >= bytes)
        );
    }
}
