//! Lets a decoder compute the logits of its last positions alone.
//!
//! A `Slice` goes in front of the head, and a new input says how many positions it keeps. With 0
//! it keeps all of them.

use super::Finding;
use super::fusions::Neighbours;
use crate::file::schema::data_type;
use crate::graph::{Dim, Edits, Index, Model, Node, Place, Shape, TOP, Use};

/// The names that transformers.js uses.
const OUTPUT: &str = "logits";
const INPUT: &str = "num_logits_to_keep";

/// `Slice` takes a negative axis from here on.
const MIN_OPSET: u64 = 11;
const MAX_STEPS: usize = 64;

#[derive(Default)]
struct Match<'a> {
    /// The nodes' inputs to slice.
    sites: Vec<Use>,
    /// The values after them, by graph.
    shortened: Vec<(usize, &'a str)>,
    /// Whether the `Slice` may change what ORT fuses, or the declared shape of the logits.
    is_noticeable: bool,
}

/// Unless `is_asked`, it applies only where nobody could tell. `None` if there are no logits.
pub fn apply(model: &mut Model, is_asked: bool) -> Option<Finding> {
    let shape = model.graphs[TOP]
        .outputs
        .iter()
        .find(|output| output.name == OUTPUT)?
        .shape();
    let index = Index::of(model)?;
    let dims = shape.and_then(|shape| shape.dims).unwrap_or_default();
    let mut found = Match {
        is_noticeable: matches!(dims.get(1), Some(Dim::Fixed(_))),
        ..Match::default()
    };
    let outcome = if index.find(TOP, INPUT).is_some() {
        Err(format!("the model has its own {INPUT}"))
    } else if dims.len() != 3 {
        Err("it is not declared as [batch, positions, vocabulary]".into())
    } else if model.opset < MIN_OPSET {
        Err(format!("the operator set is older than {MIN_OPSET}"))
    } else {
        follow(
            &Neighbours {
                model,
                index: &index,
            },
            TOP,
            OUTPUT,
            &mut found,
        )
    };
    if outcome.is_ok() {
        if found.is_noticeable && !is_asked {
            return None;
        }
        rewrite(model, found);
    }
    Some(Finding::of("last logits", OUTPUT, &outcome))
}

/// Goes back from the logits, through nodes that treat each position alone, to the head.
fn follow<'a>(
    around: &Neighbours<'_, 'a>,
    graph: usize,
    mut name: &'a str,
    found: &mut Match<'a>,
) -> Result<(), String> {
    let Neighbours { model, index } = *around;
    let is_private = |name| {
        index
            .find(graph, name)
            .is_some_and(|value| value.graph == graph && value.uses.len() + value.output_count == 1)
    };
    loop {
        let producer = index
            .producer(model, graph, name)
            .filter(|_| is_private(name) && found.shortened.len() < MAX_STEPS);
        let (place, node) = producer.ok_or("other nodes need all of its positions")?;
        let no_head = || {
            format!(
                "it comes from {}, and not from a product with a weight",
                node.op
            )
        };
        let is_uniform = |slot| is_same_for_all_positions(around, graph, node.input(slot));
        found.shortened.push((graph, name));
        found.is_noticeable |= matches!(node.op, "Add" | "MatMulInteger");
        name = match node.op {
            "Identity" | "Cast" | "Tanh" => node.input(0),
            "Add" | "Mul" | "Div" if is_uniform(1) => node.input(0),
            "Add" | "Mul" if is_uniform(0) => node.input(1),
            "If" => {
                let slot = node.outputs.iter().position(|&output| output == name);
                return node.subgraphs.iter().try_for_each(|&branch| {
                    let output = slot
                        .and_then(|slot| model.graphs[branch].outputs.get(slot))
                        .ok_or_else(no_head)?;
                    follow(around, branch, output.name, found)
                });
            }
            "MatMul" | "MatMulInteger" | "MatMulNBits"
                if node.inputs.len() > 1 && index.may_be_constant(model, graph, node.input(1)) =>
            {
                let mut site = Use { place, slot: 0 };
                // A scale must stay next to the product, since ORT makes one node of them.
                if let Some((before, scaling)) = index.producer(model, graph, node.input(0))
                    && let Some(slot) = around.scaled_input(before)
                    && is_private(scaling.output())
                    && is_same_for_all_positions(around, graph, scaling.input(1 - slot))
                {
                    found.shortened.push((graph, scaling.output()));
                    site = Use {
                        place: before,
                        slot,
                    };
                }
                found.is_noticeable |= around.of_product(place).is_some();
                found.sites.push(site);
                return Ok(());
            }
            _ => return Err(no_head()),
        };
    }
}

/// Whether it is a constant list, or such a one times the scale of quantised activations.
fn is_same_for_all_positions(around: &Neighbours, graph: usize, name: &str) -> bool {
    let Neighbours { model, index } = *around;
    let is_list = |name: &str| {
        index
            .weight(model, graph, name)
            .is_some_and(|weight| weight.dims.len() <= 1)
    };
    let gives_scale = |node: &Node, name: &str| {
        node.op == "DynamicQuantizeLinear" && node.outputs.get(1) == Some(&name)
    };
    let is_scale = |name: &str| {
        index
            .producer(model, graph, name)
            .is_some_and(|(_, node)| gives_scale(node, name))
    };
    let is_product = |(_, node): (Place, &Node)| {
        node.op == "Mul"
            && node
                .inputs
                .iter()
                .all(|&name| is_list(name) || is_scale(name))
    };
    is_list(name) || index.producer(model, graph, name).is_some_and(is_product)
}

fn rewrite<'a>(model: &mut Model<'a>, found: Match<'a>) {
    let mut edits = Edits::new();
    for Use { place, slot } in found.sites {
        let mut head = model.node(place).clone();
        let (maker, weights) = (&model.maker, &mut model.graphs[place.graph].weights);
        let [one, end, axis] = [1, i64::MAX, -2].map(|value| maker.list(&[value], weights));
        let [count, start, last] = ["count", "start", "last"].map(|hint| maker.name(hint));
        let all = std::mem::replace(&mut head.inputs[slot], last);
        let nodes = vec![
            maker.node("Reshape", &[INPUT, one], count, &[]),
            maker.node("Neg", &[count], start, &[]),
            maker.node("Slice", &[all, start, end, axis], last, &[]),
            head,
        ];
        edits.insert(place, nodes);
    }
    model.apply(edits);
    for (graph, name) in found.shortened {
        let (is_top, graph) = (graph == TOP, &mut model.graphs[graph]);
        graph.infos.retain(|info| info.name != name);
        for output in graph
            .outputs
            .iter_mut()
            .filter(|output| output.name == name)
        {
            let Some(mut shape) = output.shape() else {
                continue;
            };
            if let Some([_, positions, _]) = shape.dims.as_deref_mut()
                // The caller sees the name that the model gives it.
                && !(is_top && matches!(positions, Dim::Varying(_)))
            {
                *positions = Dim::Varying(String::new());
            }
            *output = model.maker.typed(*output, &shape);
        }
    }
    let input = model
        .maker
        .info(INPUT, &Shape::fixed(data_type::INT64, &[]));
    model.graphs[TOP].inputs.push(input);
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    use super::*;
    use crate::testing::{Sketch, ops};

    fn rewritten(nodes: &str, is_asked: bool) -> String {
        let arena = Bump::new();
        let mut sketch = Sketch::new(&arena);
        sketch
            .input("x", 1, "b n 8")
            .floats("w", &[8, 99])
            .floats("bias", &[99])
            .scalar("k", 0.3);
        sketch.node(nodes).output("logits", "b n 99");
        apply(&mut sketch.model, is_asked);
        ops(&sketch.model.graphs[TOP])
    }

    #[test]
    fn the_slice_goes_before_the_head_and_its_scale() {
        assert_eq!(
            rewritten("MatMul x w -> logits", false),
            "Reshape Neg Slice MatMul"
        );
        assert_eq!(
            rewritten("Mul x k -> h; MatMul h w -> logits", true),
            "Reshape Neg Slice Mul MatMul"
        );
    }

    #[test]
    fn a_head_that_ort_may_fuse_is_sliced_only_when_asked() {
        let nodes = "MatMul x w -> p; Add bias p -> logits";
        assert_eq!(rewritten(nodes, false), "MatMul Add");
        assert_eq!(rewritten(nodes, true), "Reshape Neg Slice MatMul Add");
    }

    #[test]
    fn logits_that_others_need_keep_all_positions() {
        assert_eq!(
            rewritten("MatMul x w -> logits; Neg logits -> loss", true),
            "MatMul Neg"
        );
        assert_eq!(
            rewritten("MatMul x w -> p; Softmax p -> logits", true),
            "MatMul Softmax"
        );
    }
}
