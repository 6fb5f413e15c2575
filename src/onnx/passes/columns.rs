//! Splits a product into several, each with some of the weight's columns.
//!
//! No sum spans two columns, so the results are the same. A weight then need not fit at once.

use std::ops::Range;

use crate::file::schema::data_type;
use crate::graph::{Attribute, Edits, Index, Maker, Model, Node, Place, TOP, Weight};

/// Parts are multiples of this, so that they can be fed in blocks.
const STEP: u64 = 64;
/// ORT sums a narrower product in another order, unless its weight is packed.
const MIN_COLUMNS: u64 = 2 * STEP;

/// Divides `total` columns into about `count` parts.
///
/// ORT packs a weight into a slightly larger block before it frees it. Where there is room, each
/// part is therefore smaller than the last, so that its block fits in the hole that the last left.
pub fn divide(total: u64, count: u64) -> Vec<Range<u64>> {
    let count = count.min(total / MIN_COLUMNS).max(1);
    let steps = total / STEP;
    let slope = u64::from(count.saturating_mul(count) <= steps / 4);
    let spare = steps - slope * count * (count - 1) / 2;
    let mut end = total;
    let mut parts: Vec<_> = (0..count)
        .map(|place| {
            let width = spare / count + slope * place + u64::from(count - place <= spare % count);
            let start = if place + 1 == count {
                0
            } else {
                end - width * STEP
            };
            start..std::mem::replace(&mut end, start)
        })
        .collect();
    parts.reverse();
    parts
}

/// The node that joins the results of the parts.
pub fn join<'a>(maker: &Maker<'a>, results: &[&'a str], output: &'a str) -> Node<'a> {
    maker.node("Concat", results, output, &[("axis", Attribute::Int(-1))])
}

/// Splits each product of the top graph whose weight takes more than `max_bytes` to use.
pub fn apply(model: &mut Model, max_bytes: u64) {
    let Some(index) = Index::of(model) else {
        return;
    };
    let (mut edits, mut weights) = (Edits::new(), Vec::new());
    for node in 0..model.graphs[TOP].nodes.len() {
        let place = Place { graph: TOP, node };
        if let Some((nodes, parts)) = split(model, &index, model.node(place), max_bytes) {
            edits.insert(place, nodes);
            weights.extend(parts);
        }
    }
    model.graphs[TOP].weights.extend(weights);
    model.apply(edits);
}

fn split<'a>(
    model: &Model<'a>,
    index: &Index<'a>,
    node: &Node<'a>,
    max_bytes: u64,
) -> Option<(Vec<Node<'a>>, Vec<Weight<'a>>)> {
    let weight_at = |slot| index.weight(model, TOP, node.input(slot));
    let matrix = weight_at(1)?;
    // The axis of its columns, and the input that may have an element for each column.
    let (axis, companion) = match node.op {
        "MatMul" | "FusedMatMul" | "Gemm" => (usize::from(node.int("transB").unwrap_or(0) == 0), 2),
        "MatMulInteger" => (1, 3),
        _ => return None,
    };
    let is_plain =
        [data_type::FLOAT, data_type::INT8, data_type::UINT8].contains(&matrix.data_type);
    if matrix.dims.len() != 2 || !is_plain || matrix.size_bytes() <= max_bytes {
        return None;
    }
    let has_columns = !node.input(companion).is_empty() && !weight_at(companion)?.is_scalar();
    let (maker, mut nodes, mut weights, mut results) =
        (&model.maker, Vec::new(), Vec::new(), Vec::new());
    for columns in divide(matrix.dims[axis], matrix.size_bytes().div_ceil(max_bytes)) {
        let part = maker.part(matrix, axis, columns.clone())?;
        let mut product = maker.twin(node, 1, part.name);
        weights.push(part);
        if has_columns {
            let list = weight_at(companion).filter(|list| list.dims == [matrix.dims[axis]])?;
            let part = maker.part(list, 0, columns)?;
            product.inputs[companion] = part.name;
            weights.push(part);
        }
        results.push(product.output());
        nodes.push(product);
    }
    nodes.push(join(maker, &results, node.output()));
    Some((nodes, weights))
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    use super::*;
    use crate::testing::{Sketch, ops};

    #[test]
    fn parts_cover_all_columns_and_never_grow() {
        for total in [1, 127, 128, 300, 4096, 51_865] {
            for count in [1, 2, 8, 1000] {
                let parts = divide(total, count);
                assert_eq!((parts[0].start, parts[parts.len() - 1].end), (0, total));
                for pair in parts.windows(2) {
                    let widths = [0, 1].map(|at| pair[at].end - pair[at].start);
                    assert!(pair[0].end == pair[1].start && widths[0] >= widths[1]);
                    assert!(widths[1] >= MIN_COLUMNS && widths[1] % STEP == 0);
                }
            }
        }
    }

    #[test]
    fn a_part_is_a_run_of_each_row() {
        let arena = Bump::new();
        let mut sketch = Sketch::new(&arena);
        sketch
            .input("x", 1, "n 10")
            .floats("w", &[10, 256])
            .node("MatMul x w -> y");
        apply(&mut sketch.model, 6000);
        let top = &sketch.model.graphs[TOP];
        let range = top.weights[2].range.unwrap();
        assert_eq!(ops(top), "MatMul MatMul Concat");
        assert_eq!(
            [
                range.offset_bytes,
                range.run_bytes,
                range.stride_bytes,
                range.length_bytes
            ],
            [512, 512, 1024, 5120]
        );
    }
}
