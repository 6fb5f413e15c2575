//! Holds a tied table once.
//!
//! A decoder's head multiplies by its embedding table, transposed. ORT keeps the table, a transposed
//! copy and a packed one, and the last two again for each branch of a merged decoder. Here the head
//! moves out of the branches, and takes the table's rows as they lie in the file, in a few parts.

use super::Finding;
use super::columns::{divide, join};
use super::fusions::Neighbours;
use crate::file::schema::data_type;
use crate::graph::{Attribute, Edits, Index, Info, Model, Node, Place, Shape, Source, Weight};

/// While ORT packs a part it holds that twice, so more parts give a lower peak.
const MIN_PARTS: u64 = 8;

/// Each takes a pass over the graph, so a model with more keeps the others as they are.
pub const MAX_TABLES: usize = 16;

/// One product with the table.
#[derive(Clone, Copy)]
struct Head {
    product: Place,
    transpose: Place,
    dequantise: Option<Place>,
}

/// `table` is in `graph`. No part of it takes more than `max_part_bytes` as floats.
pub fn apply<'a>(
    model: &mut Model<'a>,
    (graph, table): (usize, &str),
    max_part_bytes: u64,
) -> Option<Finding> {
    let index = Index::of(model)?;
    let table = index.weight(model, graph, table)?.clone();
    let outcome = heads_of(model, &index, graph, &table).and_then(|heads| {
        let lifted = match heads[..] {
            [_] => None,
            _ => Some(
                common_branch(model, &index, &heads)
                    .ok_or("it has heads that are not the two ends of one If")?,
            ),
        };
        rewrite(model, &table, &heads, lifted, max_part_bytes)
            .ok_or("its rows are not plain bytes".into())
    });
    Some(Finding::of("tied table", table.name, &outcome))
}

fn heads_of<'a>(
    model: &Model<'a>,
    index: &Index<'a>,
    graph: usize,
    table: &Weight,
) -> Result<Vec<Head>, String> {
    let other = || "its head is not a Transpose and a MatMul of floats".to_string();
    let uses_of = |place| {
        index
            .result(model, place)
            .and_then(|value| value.inner_uses())
            .filter(|uses| !uses.is_empty())
            .ok_or_else(other)
    };
    let mut heads = Vec::new();
    for transpose in index
        .find(graph, table.name)
        .ok_or_else(other)?
        .uses
        .iter()
        .map(|one| one.place)
    {
        if !model.node(transpose).transposes_matrix() {
            return Err(other());
        }
        for next in uses_of(transpose)? {
            let node = model.node(next.place);
            let scale = index.weight(model, next.place.graph, node.input(1));
            let (dequantise, products) = match table.data_type {
                data_type::FLOAT => (None, std::slice::from_ref(next)),
                data_type::INT8 | data_type::UINT8
                    if node.op == "DequantizeLinear"
                        && scale.is_some_and(|scale| scale.float().is_some()) =>
                {
                    (Some(next.place), uses_of(next.place)?)
                }
                _ => return Err(other()),
            };
            for one in products {
                if (model.node(one.place).op, one.slot) != ("MatMul", 1) {
                    return Err(other());
                }
                let neighbours = Neighbours { model, index };
                if let Some(fused) = neighbours
                    .of_product(one.place)
                    .or(neighbours.has_bias(one.place).then_some("a bias"))
                {
                    return Err(format!(
                        "ORT may fuse its head with {fused}, and round differently without that"
                    ));
                }
                heads.push(Head {
                    product: one.place,
                    transpose,
                    dequantise,
                });
            }
        }
    }
    Ok(heads)
}

/// The `If` whose branches both end in a head, and which of its outputs that is.
fn common_branch<'a>(
    model: &Model<'a>,
    index: &Index<'a>,
    heads: &[Head],
) -> Option<(Place, usize)> {
    let end_of = |head: &Head| {
        let (graph, product) = (head.product.graph, model.node(head.product));
        let (result, hidden) = (
            index.result(model, head.product)?,
            index.find(graph, product.input(0))?,
        );
        // A branch can return only what a node of its own gives.
        let can_return = hidden.graph == graph
            && matches!(hidden.source, Source::Node(_))
            && hidden.output_count == 0;
        let scales = head.dequantise.map(|place| &model.node(place).inputs[1..]);
        let is_outside = |name: &&str| {
            index
                .find(graph, name)
                .is_none_or(|value| value.graph != graph)
        };
        let can_move = can_return
            && result.uses.is_empty()
            && result.output_count == 1
            && scales.unwrap_or_default().iter().all(is_outside);
        let slot = model.graphs[graph]
            .outputs
            .iter()
            .position(|output| output.name == product.output())?;
        Some((index.holders[graph].filter(|_| can_move)?, slot, scales))
    };
    let [first, second] = heads else { return None };
    let end @ (holder, slot, _) = end_of(first)?;
    let node = model.node(holder);
    let are_both = first.product.graph != second.product.graph && end_of(second)? == end;
    (are_both && node.op == "If" && node.subgraphs.len() == 2 && slot < node.outputs.len())
        .then_some((holder, slot))
}

fn rewrite<'a>(
    model: &mut Model<'a>,
    table: &Weight<'a>,
    heads: &[Head],
    lifted: Option<(Place, usize)>,
    max_part_bytes: u64,
) -> Option<()> {
    let (maker, head) = (&model.maker, *heads.first()?);
    let product = model.node(head.product);
    let (place, hidden, output) = match lifted {
        Some((holder, slot)) => (
            holder,
            maker.name("hidden"),
            model.node(holder).outputs[slot],
        ),
        None => (head.product, product.input(0), product.output()),
    };
    let float_bytes = table.size_bytes() * if head.dequantise.is_some() { 4 } else { 1 };
    let (mut nodes, mut parts, mut results) = (Vec::<Node>::new(), Vec::new(), Vec::new());
    for rows in divide(
        table.dims[0],
        float_bytes.div_ceil(max_part_bytes).max(MIN_PARTS),
    ) {
        let part = maker.part(table, 0, rows)?;
        let result = maker.name(output);
        if let Some(dequantise) = head.dequantise {
            let transposed = maker.twin(model.node(head.transpose), 0, part.name);
            let floats = maker.twin(model.node(dequantise), 0, transposed.output());
            let product = maker.node("MatMul", &[hidden, floats.output()], result, &[]);
            nodes.extend([transposed, floats, product]);
        } else {
            nodes.push(maker.node(
                "FusedMatMul",
                &[hidden, part.name],
                result,
                &[("transB", Attribute::Int(1))],
            ));
        }
        parts.push(part);
        results.push(result);
    }
    nodes.push(join(maker, &results, output));

    let old = heads
        .iter()
        .flat_map(|head| [Some(head.product), Some(head.transpose), head.dequantise]);
    let mut edits: Edits = old.flatten().map(|place| (place, Vec::new())).collect();
    if let Some((holder, slot)) = lifted {
        for head in heads {
            let returned = Info::untyped(model.node(head.product).input(0));
            let floats = Shape {
                data_type: data_type::FLOAT,
                dims: None,
            };
            model.graphs[head.product.graph].outputs[slot] = model.maker.typed(returned, &floats);
        }
        model.node_mut(holder).outputs[slot] = hidden;
        nodes.insert(0, model.node(holder).clone());
    }
    edits.insert(place, nodes);
    model.graphs[place.graph].weights.extend(parts);
    model.apply(edits);
    model.tidy();
    Some(())
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    use super::*;
    use crate::graph::TOP;
    use crate::testing::{Sketch, ops};

    const HEAD: &str = "Relu x -> h; Transpose table -> t; MatMul h t -> logits";

    #[test]
    fn the_heads_of_two_branches_become_one() {
        let arena = Bump::new();
        let mut sketch = Sketch::new(&arena);
        sketch
            .input("x", 1, "n 64")
            .floats("table", &[5000, 64])
            .output("logits", "n 5000");
        sketch.branches("logits", |branch| {
            _ = branch.node(HEAD).output("logits", "n 5000")
        });
        let model = &mut sketch.model;
        assert_eq!(
            apply(model, (TOP, "table"), u64::MAX).unwrap().why_not,
            None
        );
        assert_eq!(
            ops(&model.graphs[TOP]),
            format!("If {}Concat", "FusedMatMul ".repeat(8))
        );
        assert_eq!(
            (ops(&model.graphs[1]), model.graphs[2].outputs[0].name),
            ("Relu".into(), "h")
        );
        assert_eq!(
            model.graphs[TOP]
                .weights
                .iter()
                .map(Weight::size_bytes)
                .sum::<u64>(),
            5000 * 64 * 4
        );
    }

    #[test]
    fn a_head_with_a_bias_stays() {
        let arena = Bump::new();
        let mut sketch = Sketch::new(&arena);
        sketch
            .input("x", 1, "n 64")
            .floats("table", &[5000, 64])
            .floats("bias", &[5000]);
        sketch
            .node(HEAD)
            .node("Add logits bias -> y")
            .output("y", "n 5000");
        assert!(
            apply(&mut sketch.model, (TOP, "table"), u64::MAX)
                .unwrap()
                .why_not
                .unwrap()
                .contains("a bias")
        );
        assert_eq!(ops(&sketch.model.graphs[TOP]), "Relu Transpose MatMul Add");
    }
}
