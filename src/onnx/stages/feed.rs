//! Turns a stage's weights into inputs, where ORT then gives the same bits.
//!
//! Integer products and convolutions need nothing more. A float product does: ORT packs a constant
//! matrix and sums 256 of its rows at a time, but sums 128 at a time of a matrix that is an input.
//! It returns to 256 when the matrix has 33 to 64 columns, so the input is viewed as such blocks.

use std::collections::HashMap;

use super::Shapes;
use super::slots::{MIN_HEAVY_BYTES, Slots};
use crate::cost::file_bytes;
use crate::file::listing::InFile;
use crate::file::schema::data_type;
use crate::graph::{Attribute, Dim, Graph, Model, Node, Place, Shape, Source, TOP, Weight};
use crate::passes::fusions::Neighbours;

const BLOCK_COLUMNS: std::ops::RangeInclusive<u64> = 33..=64;
/// `Unsqueeze` takes its axes as an input from here on.
const AXES_INPUT_OPSET: u64 = 13;

pub struct Feed<'a> {
    pub weight: Weight<'a>,
    /// The node's place in its stage.
    node: usize,
    blocks: Option<Blocks>,
}

struct Blocks {
    /// That of the other factor.
    rank: usize,
    column_count: u64,
}

/// The weights that can be fed to the stage that has the model's nodes `places`.
pub fn find<'a>(slots: &Slots<'_, 'a>, shapes: &Shapes, places: &[usize]) -> Vec<Feed<'a>> {
    let Slots { model, index, .. } = slots;
    let around = Neighbours { model, index };
    let mut use_counts = HashMap::new();
    for name in places.iter().flat_map(|&node| &slots.reads[node]) {
        *use_counts.entry(name).or_insert(0) += 1;
    }
    let mut feeds = Vec::new();
    for (at, &node) in places.iter().enumerate() {
        let place = Place { graph: TOP, node };
        let node = model.node(place);
        for (slot, name) in node.inputs.iter().enumerate() {
            let is_private = || {
                use_counts.get(name) == Some(&1)
                    && index
                        .find(TOP, name)
                        .is_some_and(|value| value.output_count == 0)
            };
            let weight = index
                .weight(model, TOP, name)
                .filter(|weight| file_bytes(weight) >= MIN_HEAVY_BYTES && is_private());
            let Some(weight) = weight else { continue };
            let blocks = match (node.op, slot, weight.data_type) {
                ("MatMulInteger" | "ConvInteger", 1, _)
                | ("MatMulNBits", 1 | 2, data_type::UINT8 | data_type::FLOAT) => None,
                ("Conv", 1, data_type::FLOAT) if !around.changes_filter(place) => None,
                ("Gather", 0, data_type::FLOAT | data_type::UINT8 | data_type::INT8) => None,
                ("MatMul", 1, data_type::FLOAT) => {
                    match blocks_of(&around, shapes, place, weight) {
                        None => continue,
                        blocks => blocks,
                    }
                }
                _ => continue,
            };
            feeds.push(Feed {
                weight: weight.clone(),
                node: at,
                blocks,
            });
        }
    }
    feeds
}

fn blocks_of(
    around: &Neighbours,
    shapes: &Shapes,
    place: Place,
    weight: &Weight,
) -> Option<Blocks> {
    let name = around.model.node(place).input(0);
    let dims = match around.index.find(TOP, name)?.source {
        Source::Input(at) => around.model.graphs[TOP].inputs[at].shape()?.dims?,
        _ => shapes.get(name)?.dims.clone()?,
    };
    let ([_, all_columns], [rows @ .., _]) = (&weight.dims[..], &dims[..]) else {
        return None;
    };
    // ORT makes a `Gemm` of a product and a bias if it can flatten the other factor.
    let may_be_gemm = rows
        .iter()
        .filter(|dim| matches!(dim, Dim::Varying(_)))
        .count()
        < 2
        && around.has_bias(place);
    let may_be_norm =
        !rows.contains(&Dim::Varying(String::new())) && around.has_bias_before_norm(place);
    if rows.is_empty() || may_be_gemm || may_be_norm || around.of_product(place).is_some() {
        return None;
    }
    let column_count = BLOCK_COLUMNS.rev().find(|count| all_columns % count == 0)?;
    Some(Blocks {
        rank: dims.len(),
        column_count,
    })
}

pub fn apply<'a>(model: &Model<'a>, graph: &mut Graph<'a>, feeds: Vec<Feed<'a>>) -> Vec<InFile> {
    let mut fed = Vec::new();
    // From the end, so that the earlier nodes keep their places.
    for Feed {
        weight,
        node,
        blocks,
    } in feeds.into_iter().rev()
    {
        let Weight {
            name,
            data_type,
            mut dims,
            range: Some(range),
            ..
        } = weight
        else {
            continue;
        };
        graph.weights.retain(|weight| weight.name != name);
        if let Some(Blocks { rank, column_count }) = blocks {
            let nodes = in_blocks(model, &graph.nodes[node], rank, dims[1], &mut graph.weights);
            graph.nodes.splice(node..=node, nodes);
            dims = [
                &[dims[0]][..],
                &vec![1; rank - 2],
                &[dims[1] / column_count, column_count],
            ]
            .concat();
        }
        graph
            .inputs
            .push(model.maker.info(name, &Shape::fixed(data_type, &dims)));
        fed.push(InFile {
            name: name.into(),
            data_type,
            dims,
            range,
        });
    }
    fed
}

/// `[.., M, K]` times `[K, .., blocks, columns]`, which `transBatchB` reads in place.
fn in_blocks<'a>(
    model: &Model<'a>,
    product: &Node<'a>,
    rank: usize,
    column_count: u64,
    weights: &mut Vec<Weight<'a>>,
) -> [Node<'a>; 5] {
    let maker = &model.maker;
    let [rows, negated, blocks, ordered, zero] =
        ["rows", "negated", "blocks", "ordered", "zero"].map(|hint| maker.name(hint));
    let axis = [rank as i64 - 2];
    let unsqueeze = match model.opset {
        AXES_INPUT_OPSET.. => maker.node(
            "Unsqueeze",
            &[product.input(0), maker.list(&axis, weights)],
            rows,
            &[],
        ),
        _ => maker.node(
            "Unsqueeze",
            &[product.input(0)],
            rows,
            &[("axes", Attribute::Ints(&axis))],
        ),
    };
    let mut order: Vec<_> = (0..=rank as i64).collect();
    order.swap(rank - 2, rank - 1);
    let mut shape = vec![0; rank];
    shape[rank - 1] = column_count as i64;
    weights.push(maker.weight(zero, data_type::FLOAT, &[], None, &0f32.to_le_bytes()));
    // A single row would take a kernel that sums in yet another order, unless `alpha` is not 1.
    let attributes = [
        ("transBatchB", Attribute::Int(1)),
        ("alpha", Attribute::Float(-1.0)),
    ];
    [
        unsqueeze,
        maker.node(
            "FusedMatMul",
            &[rows, product.input(1)],
            negated,
            &attributes,
        ),
        maker.node("Sub", &[zero, negated], blocks, &[]),
        maker.node(
            "Transpose",
            &[blocks],
            ordered,
            &[("perm", Attribute::Ints(&order))],
        ),
        maker.node(
            "Reshape",
            &[ordered, maker.list(&shape, weights)],
            product.output(),
            &[],
        ),
    ]
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    use super::*;
    use crate::testing::Sketch;

    fn fed_dims(input_dims: &str, weight_dims: &[u64], nodes: &str) -> Option<Vec<u64>> {
        let arena = Bump::new();
        let mut sketch = Sketch::new(&arena);
        sketch
            .input("x", 1, input_dims)
            .floats("w", weight_dims)
            .floats("bias", &[8])
            .node(nodes);
        let mut graph = sketch.model.graphs[TOP].clone();
        let places: Vec<_> = (0..graph.nodes.len()).collect();
        let feeds = find(&Slots::of(&sketch.model).unwrap(), &Shapes::new(), &places);
        apply(&sketch.model, &mut graph, feeds)
            .pop()
            .map(|fed| fed.dims)
    }

    #[test]
    fn a_matrix_is_fed_in_the_widest_blocks_that_divide_it() {
        assert_eq!(
            fed_dims("b n 300", &[300, 100], "MatMul x w -> y"),
            Some(vec![300, 1, 2, 50])
        );
        assert_eq!(fed_dims("b n 300", &[300, 101], "MatMul x w -> y"), None);
    }

    #[test]
    fn a_weight_that_ort_may_fuse_is_not_fed() {
        assert_eq!(
            fed_dims("n 300", &[300, 128], "MatMul x w -> p; Add p bias -> y"),
            None
        );
        assert_eq!(
            fed_dims(
                "n 64 9 9",
                &[64, 64, 3, 3],
                "Conv x w -> p; Mul p bias -> y"
            ),
            None
        );
        assert!(fed_dims("n 64 9 9", &[64, 64, 3, 3], "Conv x w -> p; Mul p x -> y").is_some());
    }
}
