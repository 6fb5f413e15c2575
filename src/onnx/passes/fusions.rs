//! The neighbours that ORT may fuse with a node, which changes how its result is rounded.
//!
//! A rewrite hides a node from its neighbours, so it must leave alone any that has such a one.

use crate::graph::{Index, Model, Node, Place};

/// ORT removes these where they do nothing, and then fuses across them.
const REMOVABLE: [&str; 4] = ["Identity", "Cast", "Dropout", "Expand"];
/// How many of them in a row are looked through.
const MAX_REMOVED: u32 = 4;

pub struct Neighbours<'m, 'a> {
    pub model: &'m Model<'a>,
    pub index: &'m Index<'a>,
}

impl<'m, 'a> Neighbours<'m, 'a> {
    /// The node that gives the first input of the one at `place`.
    pub fn before(&self, mut place: Place) -> Option<(Place, &'m Node<'a>)> {
        for _ in 0..MAX_REMOVED {
            let (found, node) =
                self.index
                    .producer(self.model, place.graph, self.model.node(place).input(0))?;
            if !REMOVABLE.contains(&node.op) {
                return Some((found, node));
            }
            place = found;
        }
        None
    }

    /// Whether a node that takes the result of the one at `place` passes `test`.
    pub fn any_after(&self, place: Place, test: &dyn Fn(Place, &Node<'a>) -> bool) -> bool {
        self.any_within(place, test, MAX_REMOVED)
    }

    fn any_within(
        &self,
        place: Place,
        test: &dyn Fn(Place, &Node<'a>) -> bool,
        depth: u32,
    ) -> bool {
        let uses = self
            .index
            .result(self.model, place)
            .map_or(&[][..], |value| &value.uses);
        uses.iter().any(|one| {
            let node = self.model.node(one.place);
            let is_removable = one.slot == 0 && REMOVABLE.contains(&node.op);
            test(one.place, node)
                || is_removable && (depth == 0 || self.any_within(one.place, test, depth - 1))
        })
    }

    /// The input that a `Mul` or `Div` scales by a constant that ORT would move into a product.
    /// A power of two does not count, since it rounds the same wherever it is applied.
    pub fn scaled_input(&self, place: Place) -> Option<usize> {
        let node = self.model.node(place);
        let is_factor = |slot| match self.index.weight(self.model, place.graph, node.input(slot)) {
            Some(weight) => {
                weight.is_scalar()
                    && weight
                        .float()
                        .is_none_or(|factor| factor.to_bits() << 9 != 0)
            }
            None => self
                .index
                .may_be_constant(self.model, place.graph, node.input(slot)),
        };
        match node.op {
            "Mul" | "Div" if is_factor(1) => Some(0),
            "Mul" if is_factor(0) => Some(1),
            _ => None,
        }
    }

    /// Whether ORT would move the scaling at `place` into the product after it, not the one before.
    pub fn scales_next_product(&self, place: Place) -> bool {
        let Some(slot) = self.scaled_input(place) else {
            return false;
        };
        let scaled = self.model.node(place).input(slot);
        let is_only_use = self
            .index
            .find(place.graph, scaled)
            .and_then(|value| value.inner_uses())
            .is_some_and(|uses| uses.len() == 1);
        let follows_product = self
            .index
            .producer(self.model, place.graph, scaled)
            .is_some_and(|(_, node)| node.op == "MatMul");
        !(is_only_use && follows_product) && self.any_after(place, &|_, node| node.op == "MatMul")
    }

    /// Whether an `Add` follows the product at `place`. ORT may make a `Gemm` of the two.
    pub fn has_bias(&self, place: Place) -> bool {
        self.any_after(place, &|_, node| node.op == "Add")
    }

    /// Whether a bias, a residual connection and a normalisation follow the product at `place`.
    /// If ORT knows their shapes, it makes one node of the three, but only after a `MatMul`.
    pub fn has_bias_before_norm(&self, place: Place) -> bool {
        let normalises =
            |_: Place, node: &Node| matches!(node.op, "LayerNormalization" | "ReduceMean");
        let adds_and_normalises = |at, node: &Node| {
            node.op == "SkipLayerNormalization"
                || node.op == "Add" && self.any_after(at, &normalises)
        };
        self.any_after(place, &|at, node| {
            node.op == "Add" && self.any_after(at, &adds_and_normalises)
        })
    }

    /// What else ORT may fuse with the product at `place`.
    pub fn of_product(&self, place: Place) -> Option<&'static str> {
        let before = self.before(place);
        let normalises = |_: Place, node: &Node| node.op == "BatchNormalization";
        let leads_to_norm = |at, node: &Node| {
            normalises(at, node)
                || matches!(node.op, "Reshape" | "Transpose") && self.any_after(at, &normalises)
        };
        if before.is_some_and(|(at, _)| self.scaled_input(at).is_some())
            || self.any_after(place, &|at, _| self.scaled_input(at).is_some())
        {
            Some("a scaling")
        } else if before.is_some_and(|(_, node)| node.op == "Transpose") {
            Some("a Transpose")
        } else if self.is_quantised(place) {
            Some("a quantisation")
        } else {
            self.any_after(place, &leads_to_norm)
                .then_some("a BatchNormalization")
        }
    }

    /// Whether ORT may fold a neighbour's constants into the weights of the `Conv` at `place`.
    pub fn changes_filter(&self, place: Place) -> bool {
        let folds = |at: Place, node: &Node<'a>| {
            let has_constant = || {
                node.inputs
                    .iter()
                    .any(|name| self.index.may_be_constant(self.model, at.graph, name))
            };
            node.op == "BatchNormalization" || matches!(node.op, "Add" | "Mul") && has_constant()
        };
        self.is_quantised(place) || self.any_after(place, &folds)
    }

    fn is_quantised(&self, place: Place) -> bool {
        self.before(place)
            .is_some_and(|(_, node)| node.op == "DequantizeLinear")
            || self.any_after(place, &|_, node| node.op == "QuantizeLinear")
    }
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    use super::*;
    use crate::testing::Sketch;

    #[test]
    fn a_scale_counts_unless_it_is_a_power_of_two() {
        for (factor, fused) in [(0.125, None), (0.3, Some("a scaling"))] {
            let arena = Bump::new();
            let mut sketch = Sketch::new(&arena);
            sketch
                .input("x", 1, "n 8")
                .floats("w", &[8, 8])
                .scalar("k", factor);
            sketch.node("Mul k x -> a; Identity a -> b; MatMul b w -> y");
            let (model, index) = (&sketch.model, &Index::of(&sketch.model).unwrap());
            assert_eq!(
                Neighbours { model, index }.of_product(Place { graph: 0, node: 2 }),
                fused
            );
        }
    }
}
