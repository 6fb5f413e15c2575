//! Leaves an embedding table in its file.
//!
//! The table becomes an input that holds only a run's rows, and its ids are renumbered to match.
//! The `Gather` stays, so ORT fuses and checks as it would have.

mod matcher;
mod rewriter;

use std::collections::HashSet;

use matcher::Matcher;
use rewriter::Rewriter;
use serde::Serialize;

use super::Finding;
use crate::file::tensor::Range;
use crate::graph::{Edits, Index, Model, Place, Shape, TOP, Use, Weight};

/// Below this, reading rows for each run would save too little.
pub const MIN_TABLE_BYTES: u64 = 1 << 20;

#[derive(Serialize, Debug)]
#[serde(rename_all = "camelCase")]
pub struct Table {
    pub row_count: u64,
    /// Each input of the model that has ids, and the new one for their renumbered form.
    pub ids: Vec<(String, String)>,
    /// The table, and the scales and zero points that go with its rows.
    pub parts: Vec<Part>,
}

#[derive(Serialize, Debug)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    /// The new input.
    pub name: String,
    pub data_type: u32,
    pub row_dims: Vec<u64>,
    pub range: Range,
}

/// A node that gathers rows.
struct Lookup {
    place: Place,
    /// The model's input that has the ids, and the nodes that reshape it, in order.
    input: usize,
    steps: Vec<Place>,
    /// ORT 1.22 refuses a `GatherBlockQuantized` whose table has a size that varies. Its inputs
    /// therefore get no shape, and this is declared as its result.
    result: Option<Shape>,
}

#[derive(Default)]
struct Match<'a> {
    /// The nodes' inputs that get rows in the place of a weight.
    readers: Vec<(Use, Weight<'a>)>,
    lookups: Vec<Lookup>,
    /// Nodes between the table and a lookup, whose result loses its declared size.
    conversions: Vec<Place>,
    is_tied: bool,
}

/// Also gives the graph and name of each table that a head still uses.
pub fn apply<'a>(
    model: &mut Model<'a>,
    findings: &mut Vec<Finding>,
) -> (Vec<Table>, Vec<(usize, &'a str)>) {
    let (mut tables, mut tied) = (Vec::new(), Vec::new());
    let Some(index) = Index::of(model) else {
        return (tables, tied);
    };
    let mut matches = Vec::new();
    for graph in model.family(TOP) {
        for weight in &model.graphs[graph].weights {
            let matcher = Matcher {
                model,
                index: &index,
                graph,
                table: weight,
            };
            if matcher.is_candidate() {
                let outcome = matcher.run();
                findings.push(Finding::of("table", weight.name, &outcome));
                tied.extend(
                    outcome
                        .as_ref()
                        .is_ok_and(|found| found.is_tied)
                        .then_some((graph, weight.name)),
                );
                matches.extend(outcome.map(|found| (weight.dims[0], found)));
            }
        }
    }
    let mut rewriter = Rewriter {
        model,
        index: &index,
        edits: Edits::new(),
        measured: HashSet::new(),
    };
    tables.extend(
        matches
            .into_iter()
            .map(|(row_count, found)| rewriter.rewrite(row_count, found)),
    );
    let edits = rewriter.edits;
    if !tables.is_empty() {
        model.apply(edits);
        model.tidy();
    }
    (tables, tied)
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    use super::*;
    use crate::file::schema::data_type;
    use crate::testing::{Sketch, ops};

    fn sketch<'a>(arena: &'a Bump, nodes: &str) -> Sketch<'a> {
        let mut sketch = Sketch::new(arena);
        sketch
            .input("ids", data_type::INT64, "n")
            .floats("table", &[4096, 64])
            .node(nodes)
            .output("y", "");
        sketch
    }

    #[test]
    fn the_table_leaves_and_the_ids_take_a_path_of_their_own() {
        let arena = Bump::new();
        let mut model = sketch(
            &arena,
            "Flatten ids -> flat; Gather table flat -> y; Neg flat -> z",
        )
        .model;
        let (tables, tied) = apply(&mut model, &mut Vec::new());
        let top = &model.graphs[TOP];
        assert!(top.weights.is_empty() && tied.is_empty());
        assert_eq!(ops(top), "Flatten Flatten Gather Neg");
        assert_eq!(
            (top.nodes[0].input(0), top.nodes[1].input(0)),
            ("ids", &*tables[0].ids[0].1)
        );
        assert_eq!(
            top.nodes[2].inputs,
            [&tables[0].parts[0].name, top.nodes[1].output()]
        );
    }

    #[test]
    fn any_other_use_leaves_it_alone() {
        for (nodes, why) in [
            (
                "Gather table ids -> y; Shape table -> z",
                "it is also read by Shape",
            ),
            (
                "Neg ids -> other; Gather table other -> y",
                "its ids are computed, by Neg",
            ),
            (
                "Gather table ids -> y; Transpose table -> t; Neg t -> z",
                "it is also read by Transpose",
            ),
        ] {
            let (arena, mut findings) = (Bump::new(), Vec::new());
            let mut model = sketch(&arena, nodes).model;
            let before = model.encode();
            apply(&mut model, &mut findings);
            assert_eq!(
                (findings[0].why_not.as_deref(), model.encode()),
                (Some(why), before)
            );
        }
    }
}
