//! Gives a table's readers the inputs for its rows and for their ids.

use std::collections::{BTreeMap, HashSet};

use super::{Lookup, Match, Part, Table};
use crate::graph::{Dim, Edits, Index, Model, Place, Shape, TOP, Use, Weight};

pub struct Rewriter<'m, 'a> {
    pub model: &'m mut Model<'a>,
    pub index: &'m Index<'a>,
    pub edits: Edits<'a>,
    /// The inputs whose `Shape` nodes already read renumbered ids.
    pub measured: HashSet<usize>,
}

impl<'a> Rewriter<'_, 'a> {
    pub(super) fn rewrite(&mut self, row_count: u64, found: Match<'a>) -> Table {
        let mut table = Table {
            row_count,
            ids: Vec::new(),
            parts: Vec::new(),
        };
        let has_shape = found.lookups.iter().all(|lookup| lookup.result.is_none());
        let mut rows = BTreeMap::new();
        for (Use { place, slot }, weight) in &found.readers {
            let key = weight
                .range
                .map(|range| (range.file, range.offset_bytes, weight.name));
            let name = *rows
                .entry(key)
                .or_insert_with(|| self.add_rows(weight, has_shape, &mut table));
            self.model.node_mut(*place).inputs[*slot] = name;
        }
        for place in found.conversions {
            let name = self.model.node(place).output();
            self.model.graphs[place.graph]
                .infos
                .retain(|info| info.name != name);
        }
        let mut renumbered = BTreeMap::new();
        for Lookup {
            place,
            input,
            steps,
            result,
        } in found.lookups
        {
            if let Some(shape) = result {
                self.declare(place, &shape);
            }
            let mut ids = *renumbered
                .entry(input)
                .or_insert_with(|| self.add_ids(input, &mut table));
            let mut nodes = Vec::new();
            for step in steps {
                let twin = self.model.maker.twin(self.model.node(step), 0, ids);
                ids = twin.output();
                nodes.push(twin);
            }
            self.model.node_mut(place).inputs[1] = ids;
            nodes.push(self.model.node(place).clone());
            self.edits.insert(place, nodes);
        }
        table
    }

    /// Declares the type of what the node at `place` gives.
    fn declare(&mut self, place: Place, shape: &Shape) {
        let name = self.model.node(place).output();
        let Model { graphs, maker, .. } = &mut *self.model;
        let graph = &mut graphs[place.graph];
        match graph.outputs.iter_mut().find(|output| output.name == name) {
            Some(output) if output.shape().is_some_and(|own| own.dims.is_some()) => {}
            Some(output) => *output = maker.typed(*output, shape),
            None => graph.infos.push(maker.info(name, shape)),
        }
    }

    fn add_rows(&mut self, weight: &Weight<'a>, has_shape: bool, table: &mut Table) -> &'a str {
        let name = self.model.maker.name(weight.name);
        let mut shape = Shape::fixed(weight.data_type, &weight.dims);
        match &mut shape.dims {
            Some(dims) if has_shape => dims[0] = Dim::Varying(String::new()),
            dims => *dims = None,
        }
        let input = self.model.maker.info(name, &shape);
        self.model.graphs[TOP].inputs.push(input);
        let (data_type, row_dims) = (weight.data_type, weight.dims[1..].to_vec());
        table.parts.extend(weight.range.map(|range| Part {
            name: name.into(),
            data_type,
            row_dims,
            range,
        }));
        name
    }

    fn add_ids(&mut self, input: usize, table: &mut Table) -> &'a str {
        let original = self.model.graphs[TOP].inputs[input];
        let name = self.model.maker.name(original.name);
        self.model.graphs[TOP].inputs.push(original.renamed(name));
        table.ids.push((original.name.into(), name.into()));
        // ORT fuses BERT's embeddings only if one value gives both the ids and the length.
        if let Some(value) = self
            .index
            .find(TOP, original.name)
            .filter(|_| self.measured.insert(input))
        {
            for one in &value.uses {
                let node = self.model.node_mut(one.place);
                if node.op == "Shape" {
                    node.inputs[one.slot] = name;
                }
            }
        }
        name
    }
}
