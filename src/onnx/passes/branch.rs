//! Makes a merged decoder a plain graph, so that it can be cut.
//!
//! Such a model is one `If` on an input. Each of its branches becomes a model of its own.

use std::collections::HashMap;

use crate::graph::{Edits, Index, Model, Place, Source, TOP};

/// The top graph's first `If` that an input decides.
pub fn find(model: &Model) -> Option<Place> {
    let index = Index::of(model)?;
    let is_input = |name| {
        index
            .find(TOP, name)
            .is_some_and(|value| matches!(value.source, Source::Input(_)))
    };
    let node = model.graphs[TOP].nodes.iter().position(|node| {
        let is_whole = |name| {
            node.subgraph(name)
                .is_some_and(|graph| model.graphs[graph].outputs.len() == node.outputs.len())
        };
        node.op == "If"
            && is_input(node.input(0))
            && is_whole("then_branch")
            && is_whole("else_branch")
    })?;
    Some(Place { graph: TOP, node })
}

/// Puts one branch in the place of the `If` that [`find`] gave.
pub fn take(model: &mut Model, place: Place, condition: bool) -> Option<()> {
    let choice = model.node(place).clone();
    let taken = choice.subgraph(if condition {
        "then_branch"
    } else {
        "else_branch"
    })?;
    // A branch may use names that the top graph gives later.
    let branch = &model.graphs[taken];
    let defined = branch
        .nodes
        .iter()
        .flat_map(|node| &node.outputs)
        .chain(branch.weights.iter().map(|weight| &weight.name));
    let names: HashMap<_, _> = defined
        .filter(|name| !name.is_empty())
        .map(|&name| (name, model.maker.name(name)))
        .collect();
    for graph in model.family(taken) {
        let graph = &mut model.graphs[graph];
        let of_nodes = graph
            .nodes
            .iter_mut()
            .flat_map(|node| node.inputs.iter_mut().chain(&mut node.outputs));
        let of_infos = graph
            .inputs
            .iter_mut()
            .chain(&mut graph.outputs)
            .chain(&mut graph.infos)
            .map(|info| &mut info.name);
        for name in of_nodes
            .chain(of_infos)
            .chain(graph.weights.iter_mut().map(|weight| &mut weight.name))
        {
            *name = names.get(name).unwrap_or(name);
        }
    }
    let (branch, maker) = (std::mem::take(&mut model.graphs[taken]), &model.maker);
    let mut nodes: Vec<_> = branch
        .nodes
        .iter()
        .map(|node| maker.unnamed(node))
        .collect();
    for (inner, &outer) in branch.outputs.iter().zip(&choice.outputs) {
        nodes.push(maker.node("Identity", &[inner.name], outer, &[]));
    }
    model.graphs[TOP].weights.extend(branch.weights);
    model.graphs[TOP].infos.extend(branch.infos);
    model.apply(Edits::from([(place, nodes)]));
    Some(())
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    use super::*;
    use crate::testing::{Sketch, ops};

    #[test]
    fn a_branch_may_have_the_name_of_the_result() {
        let arena = Bump::new();
        let mut sketch = Sketch::new(&arena);
        sketch.input("x", 1, "n 8").output("y", "n 8");
        sketch.branches("y", |branch| {
            _ = branch
                .floats("w", &[8, 8])
                .node("MatMul x w -> y")
                .output("y", "n 8")
        });
        let place = find(&sketch.model).unwrap();
        take(&mut sketch.model, place, false).unwrap();
        let top = &sketch.model.graphs[TOP];
        assert_eq!(
            (ops(top), top.weights[0].range.unwrap().offset_bytes),
            ("MatMul Identity".into(), 256)
        );
        assert!(Index::of(&sketch.model).is_some());
    }
}
