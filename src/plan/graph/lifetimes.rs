//! When each tensor is made and last read, whatever bytes it shares.

use alloc::vec::Vec;

use super::families::{Families, Home};
use super::{Graph, Op, fault};
use crate::plan::{Buffer, GraphFault, PlanError, table};

/// What the ops so far have made of a tensor.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Unused,
    Value,
    /// A value that no op has made. It is there through its source or its views, which `traffic`
    /// checks.
    Implied,
    Workspace,
    Lifelong,
    /// A value that this op has overwritten in place.
    Replaced(usize),
}

struct Lifetimes<'a> {
    graph: &'a Graph<'a>,
    families: &'a Families,
    buffers: Vec<Buffer>,
    roles: Vec<Role>,
}

/// A buffer for each tensor. Afterwards every tensor that the ops, inputs or outputs name exists.
pub fn of(graph: &Graph<'_>, families: &Families) -> Result<Vec<Buffer>, PlanError> {
    let mut all = Lifetimes {
        graph,
        families,
        buffers: table::collect(graph.tensor_bytes.iter().map(|&n| Buffer::new(0..0, n)))?,
        roles: table::filled(Role::Unused, graph.tensor_bytes.len())?,
    };
    let end = graph.ops.len().max(1) as i64;
    for &tensor in graph.inputs {
        all.roles[graph.known(None, tensor)?] = Role::Value;
        all.buffers[tensor].upper = 1;
    }
    for (tensor, member) in families.members.iter().enumerate() {
        if member.home != Home::Transient {
            (all.roles[tensor], all.buffers[tensor].upper) = (Role::Lifelong, end);
        }
    }
    for (index, op) in graph.ops.iter().enumerate() {
        all.run(index, op)?;
    }
    for &tensor in graph.outputs {
        all.read(None, tensor, end)?;
    }
    Ok(all.buffers)
}

impl Lifetimes<'_> {
    fn role(&self, op: Option<usize>, tensor: usize) -> Result<Role, PlanError> {
        Ok(self.roles[self.graph.known(op, tensor)?])
    }

    fn read(&mut self, op: Option<usize>, tensor: usize, until: i64) -> Result<(), PlanError> {
        match self.role(op, tensor)? {
            Role::Value | Role::Implied | Role::Lifelong => {}
            Role::Unused if self.families.members[tensor].has_kin => {
                (self.roles[tensor], self.buffers[tensor].lower) = (Role::Implied, until - 1);
            }
            Role::Replaced(by) => {
                return fault(Some(by), tensor, GraphFault::InPlaceStillNeeded, None);
            }
            Role::Unused | Role::Workspace => {
                return fault(op, tensor, GraphFault::ReadBeforeMade, None);
            }
        }
        self.buffers[tensor].upper = self.buffers[tensor].upper.max(until);
        Ok(())
    }

    fn run(&mut self, index: usize, op: &Op<'_>) -> Result<(), PlanError> {
        let (at, now) = (Some(index), index as i64);
        for &tensor in op.inputs {
            self.read(at, tensor, now + 1)?;
        }
        for (tensors, role, clash) in [
            (op.outputs, Role::Value, GraphFault::MadeTwice),
            (
                op.workspaces,
                Role::Workspace,
                GraphFault::WorkspaceHoldsValue,
            ),
        ] {
            for &tensor in tensors {
                match self.role(at, tensor)? {
                    Role::Lifelong => continue,
                    Role::Unused => self.buffers[tensor].lower = now,
                    Role::Workspace if role == Role::Workspace => {}
                    Role::Implied if role == Role::Value => {
                        let reader = self.buffers[tensor].lower as usize;
                        return fault(Some(reader), tensor, GraphFault::ReadBeforeMade, None);
                    }
                    _ => return fault(at, tensor, clash, None),
                }
                self.roles[tensor] = role;
                self.buffers[tensor].upper = now + 1;
            }
        }
        if op.in_place.is_empty() && op.may_in_place.is_empty() {
            Ok(())
        } else {
            self.check_pairs(index, op)
        }
    }

    fn check_pairs(&mut self, index: usize, op: &Op<'_>) -> Result<(), PlanError> {
        let at = Some(index);
        let sorted = |tensors: &[usize]| table::sorted(tensors.len(), &|i| tensors[i] as u64);
        let (inputs, outputs) = (sorted(op.inputs)?, sorted(op.outputs)?);
        let find = |among: &[(u64, u32)], tensor: usize| {
            (among.binary_search_by_key(&(tensor as u64), |pair| pair.0)).ok()
        };
        for &[output, input] in op.may_in_place {
            for (tensor, among) in [(output, &outputs), (input, &inputs)] {
                if find(among, self.graph.known(at, tensor)?).is_none() {
                    return fault(at, tensor, GraphFault::BadOptionalPair, None);
                }
            }
        }
        let mut is_paired = table::filled(false, outputs.len())?;
        for &[output, input] in op.in_place {
            for (tensor, among) in [(output, &outputs), (input, &inputs)] {
                let role = self.role(at, tensor)?;
                if role == Role::Lifelong {
                    return fault(at, tensor, GraphFault::InPlaceLifelong, None);
                }
                if !matches!(role, Role::Value | Role::Implied) || find(among, tensor).is_none() {
                    return fault(at, tensor, GraphFault::BadInPlacePair, None);
                }
            }
            if find(&outputs, output).is_some_and(|i| core::mem::replace(&mut is_paired[i], true)) {
                return fault(at, output, GraphFault::BadInPlacePair, None);
            }
            self.roles[input] = Role::Replaced(index);
        }
        Ok(())
    }
}
