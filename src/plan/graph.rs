//! Lifetimes from a graph of ops.

use alloc::vec::Vec;

use super::{Buffer, GraphFault, PlanError, input, table};

/// One step of a [`Graph`]. Tensors are named by index. Its inputs, outputs and workspaces share no
/// bytes unless `in_place` says so.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Op<'a> {
    /// The tensors that it reads.
    pub inputs: &'a [usize],
    /// The tensors that it makes.
    pub outputs: &'a [usize],
    /// Scratch tensors. One that several ops name is live from the first of them to the last.
    pub workspaces: &'a [usize],
    /// `[output, input]` pairs: the output takes the input's offset.
    pub in_place: &'a [[usize; 2]],
}

impl<'a> Op<'a> {
    /// An op with no workspace that works on nothing in place.
    #[must_use]
    pub fn new(inputs: &'a [usize], outputs: &'a [usize]) -> Self {
        Self {
            inputs,
            outputs,
            ..Self::default()
        }
    }
}

/// Tensors, and the ops that use them. A tensor that nothing names is never live.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Graph<'a> {
    /// The size of each tensor.
    pub tensor_bytes: &'a [u64],
    /// The ops, in the order in which they run.
    pub ops: &'a [Op<'a>],
    /// Tensors that are live from the start.
    pub inputs: &'a [usize],
    /// Tensors that are live to the end.
    pub outputs: &'a [usize],
    /// Tensors that are always live, such as weights and state. Any op may read or write them.
    pub lifelong: &'a [usize],
    /// Lists of tensors that must lie one after another, each padded to the plan's alignment.
    pub contiguous: &'a [&'a [usize]],
}

/// What the ops so far have made of a tensor.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Unused,
    Value,
    Workspace,
    Lifelong,
    /// A value that this op has overwritten in place.
    Replaced(usize),
}

struct Lifetimes {
    buffers: Vec<Buffer>,
    roles: Vec<Role>,
}

impl<'a> Graph<'a> {
    /// A graph whose lists of tensors are all empty.
    #[must_use]
    pub fn new(tensor_bytes: &'a [u64], ops: &'a [Op<'a>]) -> Self {
        Self {
            tensor_bytes,
            ops,
            ..Self::default()
        }
    }

    pub(super) fn buffers(&self) -> Result<Vec<Buffer>, PlanError> {
        input::check_count(self.tensor_bytes.len())?;
        let mut all = Lifetimes {
            buffers: table::collect(self.tensor_bytes.iter().map(|&n| Buffer::new(0..0, n)))?,
            roles: table::filled(Role::Unused, self.tensor_bytes.len())?,
        };
        let end = self.ops.len().max(1) as i64;
        for (tensors, role, upper) in [
            (self.inputs, Role::Value, 1),
            (self.lifelong, Role::Lifelong, end),
        ] {
            for &tensor in tensors {
                all.role(None, tensor)?;
                all.roles[tensor] = role;
                all.buffers[tensor].upper = upper;
            }
        }
        for (index, op) in self.ops.iter().enumerate() {
            all.run(index, op)?;
        }
        for &tensor in self.outputs {
            all.read(None, tensor, end)?;
        }
        Ok(all.buffers)
    }
}

fn fault<T>(op: Option<usize>, tensor: usize, fault: GraphFault) -> Result<T, PlanError> {
    Err(PlanError::Graph { op, tensor, fault })
}

impl Lifetimes {
    fn role(&self, op: Option<usize>, tensor: usize) -> Result<Role, PlanError> {
        self.roles
            .get(tensor)
            .map_or(fault(op, tensor, GraphFault::Unknown), |&role| Ok(role))
    }

    fn read(&mut self, op: Option<usize>, tensor: usize, until: i64) -> Result<(), PlanError> {
        match self.role(op, tensor)? {
            Role::Value => self.buffers[tensor].upper = until,
            Role::Lifelong => {}
            Role::Replaced(by) => return fault(Some(by), tensor, GraphFault::InPlaceStillNeeded),
            Role::Unused | Role::Workspace => return fault(op, tensor, GraphFault::ReadBeforeMade),
        }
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
                    _ => return fault(at, tensor, clash),
                }
                self.roles[tensor] = role;
                self.buffers[tensor].upper = now + 1;
            }
        }
        if op.in_place.is_empty() {
            Ok(())
        } else {
            self.replace_in_place(index, op)
        }
    }

    fn replace_in_place(&mut self, index: usize, op: &Op<'_>) -> Result<(), PlanError> {
        let at = Some(index);
        let inputs = table::sorted(op.inputs.len(), &|i| op.inputs[i] as u64)?;
        let outputs = table::sorted(op.outputs.len(), &|i| op.outputs[i] as u64)?;
        for &[output, input] in op.in_place {
            for (tensor, among) in [(output, &outputs), (input, &inputs)] {
                let role = self.role(at, tensor)?;
                if role == Role::Lifelong {
                    return fault(at, tensor, GraphFault::InPlaceLifelong);
                }
                let is_listed = among
                    .binary_search_by_key(&(tensor as u64), |pair| pair.0)
                    .is_ok();
                if role != Role::Value || !is_listed {
                    return fault(at, tensor, GraphFault::BadInPlacePair);
                }
            }
            if self.buffers[output].alias_of.replace(input).is_some() {
                return fault(at, output, GraphFault::BadInPlacePair);
            }
            self.roles[input] = Role::Replaced(index);
        }
        Ok(())
    }
}
