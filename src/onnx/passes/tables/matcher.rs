//! Which weights are tables, and who reads them.

use super::{Lookup, MIN_TABLE_BYTES, Match};
use crate::file::schema::data_type;
use crate::graph::{Dim, Index, Model, Node, Place, Shape, Source, TOP, Use, Weight};

/// With fewer, a run would read much of the table.
const MIN_ROWS: u64 = 256;
const MAX_STEPS_FROM_INPUT: usize = 8;

pub struct Matcher<'m, 'a> {
    pub model: &'m Model<'a>,
    pub index: &'m Index<'a>,
    pub graph: usize,
    pub table: &'m Weight<'a>,
}

fn gathers(one: &Use, model: &Model) -> bool {
    one.slot == 0 && matches!(model.node(one.place).op, "Gather" | "GatherBlockQuantized")
}

fn converts(one: &Use, model: &Model) -> bool {
    one.slot == 0 && matches!(model.node(one.place).op, "DequantizeLinear" | "Cast")
}

impl<'a> Matcher<'_, 'a> {
    pub fn is_candidate(&self) -> bool {
        let Self {
            model,
            index,
            table,
            ..
        } = *self;
        let is_gathered = |uses: &[Use]| uses.iter().any(|one| gathers(one, model));
        let leads_to_gather = |one: &Use| {
            converts(one, model)
                && index
                    .result(model, one.place)
                    .is_some_and(|value| is_gathered(&value.uses))
        };
        let uses = index
            .find(self.graph, table.name)
            .map_or(&[][..], |value| &value.uses);
        table.size_bytes() >= MIN_TABLE_BYTES
            && (is_gathered(uses) || uses.iter().any(leads_to_gather))
    }

    pub(super) fn run(&self) -> Result<Match<'a>, String> {
        let Self {
            model,
            index,
            table,
            ..
        } = *self;
        let value = index
            .find(self.graph, table.name)
            .filter(|value| matches!(value.source, Source::Weight(_)));
        let uses = value
            .and_then(|value| value.inner_uses())
            .ok_or("it is also an input or output")?;
        if table.dims.first().is_none_or(|&count| count < MIN_ROWS) {
            return Err(format!("it has fewer than {MIN_ROWS} rows"));
        }
        let mut found = Match::default();
        for one in uses {
            let node = model.node(one.place);
            if gathers(one, model) {
                self.look_up(one.place, &mut found)?;
                let slots: &[usize] = if node.op == "Gather" {
                    &[0]
                } else {
                    &[0, 2, 3]
                };
                self.read_rows(one.place, slots, &mut found)?;
            } else if converts(one, model) {
                self.convert(one.place, &mut found)?;
            } else if table.dims.len() == 2
                && (node.transposes_matrix() || (node.op, one.slot) == ("Gemm", 1))
            {
                self.check_head(one.place)?;
                found.is_tied = true;
            } else {
                return Err(also_read_by(node));
            }
        }
        Ok(found)
    }

    /// A transposed table must lead to products alone.
    fn check_head(&self, place: Place) -> Result<(), String> {
        let node = self.model.node(place);
        let is_product = |one: &Use| {
            matches!(
                self.model.node(one.place).op,
                "MatMul" | "MatMulInteger" | "DequantizeLinear"
            )
        };
        let uses = self
            .index
            .result(self.model, place)
            .and_then(|value| value.inner_uses());
        if node.op == "Gemm" || uses.is_some_and(|uses| uses.iter().all(is_product)) {
            return Ok(());
        }
        Err(also_read_by(node))
    }

    fn is_first_axis(&self, axis: i64) -> bool {
        axis == 0 || axis == -(self.table.dims.len() as i64)
    }

    fn convert(&self, place: Place, found: &mut Match<'a>) -> Result<(), String> {
        let node = self.model.node(place);
        let uses = self
            .index
            .result(self.model, place)
            .and_then(|value| value.inner_uses());
        for one in uses.ok_or_else(|| also_read_by(node))? {
            if (self.model.node(one.place).op, one.slot) != ("Gather", 0) {
                return Err(also_read_by(self.model.node(one.place)));
            }
            self.look_up(one.place, found)?;
        }
        found.conversions.push(place);
        if node.op == "Cast" {
            return self.read_rows(place, &[0], found);
        }
        let scale = self
            .index
            .weight(self.model, place.graph, node.input(1))
            .ok_or("its scale is computed")?;
        let is_along_rows = self.is_first_axis(node.int("axis").unwrap_or(1));
        match (
            node.int("block_size").unwrap_or(0) > 0,
            is_along_rows && !scale.is_scalar(),
        ) {
            (false, false) => self.read_rows(place, &[0], found),
            (true, true) => Err("its blocks span several rows".into()),
            _ => self.read_rows(place, &[0, 1, 2], found),
        }
    }

    fn read_rows(
        &self,
        place: Place,
        slots: &[usize],
        found: &mut Match<'a>,
    ) -> Result<(), String> {
        let node = self.model.node(place);
        for &slot in slots.iter().filter(|&&slot| !node.input(slot).is_empty()) {
            let weight = self
                .index
                .weight(self.model, place.graph, node.input(slot))
                .filter(|weight| {
                    let has_rows = weight.dims.first() == self.table.dims.first()
                        && weight.row_bytes().is_some();
                    has_rows && weight.range.is_some() && data_type::can_be_fed(weight.data_type)
                });
            let weight = weight.ok_or(
                "it or its scales are not stored as rows of plain bytes that ORT can be fed",
            )?;
            found.readers.push((Use { place, slot }, weight.clone()));
        }
        Ok(())
    }

    /// The type that the `GatherBlockQuantized` at `place` gives for the model's `input`.
    fn blocks_shape(&self, place: Place, input: usize) -> Option<Shape> {
        let node = self.model.node(place);
        let &[_, width] = &self.table.dims[..] else {
            return None;
        };
        let per_element = match (self.table.data_type, node.int("bits").unwrap_or(4)) {
            (data_type::UINT8, bits @ 1..=8) => 8 / bits as u64,
            _ => 1,
        };
        let mut dims = self.model.graphs[TOP].inputs[input].shape()?.dims?;
        dims.push(Dim::Fixed(width * per_element));
        let data_type = self
            .index
            .weight(self.model, place.graph, node.input(2))?
            .data_type;
        Some(Shape {
            data_type,
            dims: Some(dims),
        })
    }

    fn look_up(&self, place: Place, found: &mut Match<'a>) -> Result<(), String> {
        let Self { model, index, .. } = *self;
        let node = model.node(place);
        let axis = node.int(if node.op == "Gather" {
            "axis"
        } else {
            "gather_axis"
        });
        if !self.is_first_axis(axis.unwrap_or(0))
            || node
                .int("quantize_axis")
                .is_some_and(|axis| self.is_first_axis(axis))
        {
            return Err("it is not gathered by whole rows".into());
        }
        let (mut graph, mut name, mut steps) = (place.graph, node.input(1), Vec::new());
        while let Some((at, step)) = index.producer(model, graph, name) {
            let keeps_ids = matches!(
                step.op,
                "Reshape" | "Identity" | "Flatten" | "Squeeze" | "Unsqueeze"
            ) || step.op == "Cast"
                && step.int("to") == Some(data_type::INT64.into());
            if !keeps_ids || steps.len() == MAX_STEPS_FROM_INPUT {
                return Err(format!("its ids are computed, by {}", step.op));
            }
            steps.insert(0, at);
            (graph, name) = (at.graph, step.input(0));
        }
        let is_integer =
            |shape: Shape| [data_type::INT32, data_type::INT64].contains(&shape.data_type);
        match index
            .find(graph, name)
            .map(|value| (value.graph, value.source))
        {
            Some((TOP, Source::Input(input)))
                if model.graphs[TOP].inputs[input]
                    .shape()
                    .is_some_and(is_integer) =>
            {
                let is_direct = steps.is_empty();
                let result = match node.op {
                    "Gather" => None,
                    _ => Some(
                        self.blocks_shape(place, input)
                            .filter(|_| is_direct)
                            .ok_or("the shape of its rows is not known")?,
                    ),
                };
                found.lookups.push(Lookup {
                    place,
                    input,
                    steps,
                    result,
                });
                Ok(())
            }
            _ => Err("its ids are not an integer input of the model".into()),
        }
    }
}

fn also_read_by(node: &Node) -> String {
    format!(
        "it is also read by {}",
        if node.op.is_empty() {
            "a custom operator"
        } else {
            node.op
        }
    )
}
