//! A *family* is a tensor that is no view, its *root*, with all the views that lie in it.

use alloc::vec::Vec;

use super::{Graph, View, fault};
use crate::plan::{GraphFault, PlanError, table};

/// Where a family's bytes are.
#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    /// In the plan, for as long as the ops need them.
    Transient,
    Lifelong,
    External,
}

#[derive(Clone, Copy)]
pub struct Member {
    pub root: usize,
    /// From the start of the root.
    pub offset: u64,
    pub home: Home,
    /// Whether the family has more members than its root.
    pub has_kin: bool,
}

pub struct Families {
    /// One for each tensor.
    pub members: Vec<Member>,
    /// Each comes after the one that places its source.
    pub views: Vec<View>,
}

impl Families {
    pub fn new(graph: &Graph<'_>) -> Result<Self, PlanError> {
        let views = sources_first(graph)?;
        let mut members = table::collect((0..graph.tensor_bytes.len()).map(|root| Member {
            root,
            offset: 0,
            home: Home::Transient,
            has_kin: false,
        }))?;
        for view in &views {
            members[view.source].has_kin = true;
            members[view.tensor] = members[view.source];
            members[view.tensor].offset += view.byte_offset;
        }
        for &tensor in graph.lifelong {
            let root = members[graph.known(None, tensor)?].root;
            members[root].home = Home::Lifelong;
        }
        for &tensor in graph.external {
            members[graph.known(None, tensor)?].home = Home::External;
        }
        for &View { tensor, source, .. } in &views {
            let home = members[source].home;
            if members[tensor].home == Home::External && home != Home::External {
                return fault(None, tensor, GraphFault::ExternalView, Some(source));
            }
            members[tensor].home = home;
        }
        Ok(Self { members, views })
    }
}

/// Checks the views, and orders them. Afterwards no offset in a root can pass that root's size.
fn sources_first(graph: &Graph<'_>) -> Result<Vec<View>, PlanError> {
    #[derive(Clone, Copy, PartialEq)]
    enum State {
        Placed,
        Waiting(usize),
        OnPath,
    }
    let sizes = graph.tensor_bytes;
    let mut states = table::filled(State::Placed, sizes.len())?;
    for (index, view) in graph.views.iter().enumerate() {
        let tensor = graph.known(None, view.tensor)?;
        let source = graph.known(None, view.source)?;
        if states[tensor] != State::Placed {
            return fault(None, tensor, GraphFault::ViewedTwice, Some(source));
        }
        states[tensor] = State::Waiting(index);
        let end = view.byte_offset.checked_add(sizes[tensor]);
        if end.is_none_or(|end| end > sizes[source]) {
            return fault(None, tensor, GraphFault::ViewLeavesSource, Some(source));
        }
    }
    let mut order: Vec<View> = table::with_capacity(graph.views.len())?;
    for view in graph.views {
        let (start, mut tensor) = (order.len(), view.tensor);
        while let State::Waiting(index) = states[tensor] {
            let view = graph.views[index];
            states[tensor] = State::OnPath;
            if states[view.source] == State::OnPath {
                return fault(None, tensor, GraphFault::ViewCycle, Some(view.source));
            }
            order.push(view);
            tensor = view.source;
        }
        order[start..].reverse();
        for view in &order[start..] {
            states[view.tensor] = State::Placed;
        }
    }
    Ok(order)
}
