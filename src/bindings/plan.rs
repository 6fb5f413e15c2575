//! The planner, as the package calls it.
//!
//! A query and its answer are each one run of numbers, which `pkg-template/plan/wire.ts` writes
//! and reads. All are whole and below 2^53; an absent one is -1, and a list follows its length.

use alloc::vec::Vec;
use core::ops::ControlFlow;

use wasm_bindgen::prelude::*;

use crate::plan::table::{self, Fallible};
use crate::plan::{self, Buffer, Graph, Op, Options, Plan, PlanError, Progress, View};

#[wasm_bindgen]
extern "C" {
    /// The caller's side of one query. The numbers are copied by these imports, not passed as
    /// arguments, because the glue traps when it cannot allocate an argument.
    pub type PlanHost;

    #[wasm_bindgen(method, catch)]
    fn read(this: &PlanHost, query: &mut [f64]) -> Result<(), JsValue>;

    #[wasm_bindgen(method, catch)]
    fn write(this: &PlanHost, answer: &[f64]) -> Result<(), JsValue>;

    /// Returns whether to go on searching.
    #[wasm_bindgen(method, catch)]
    fn watch(this: &PlanHost, size_bytes: f64, lower_bound_bytes: f64) -> Result<bool, JsValue>;
}

/// Plans buffers. Query: options, buffers. Answer: size, bound, optimal, then the offsets.
#[wasm_bindgen(js_name = planBuffers)]
pub fn plan_buffers(host: &PlanHost, request_len: usize) {
    serve(host, request_len, |mut query, options| {
        let buffers = query.buffers()?;
        drop(query);
        Ok(describe(&plan::plan_owned(buffers, &[], options)?, 1)?)
    });
}

/// Plans a graph. Query: options, tensor sizes, element sizes, views, then lists: inputs, outputs,
/// lifelong and external tensors, five for each op, and the contiguous ones. Answer: as for buffers,
/// with all that `describe` says of each.
#[wasm_bindgen(js_name = planGraph)]
pub fn plan_graph(host: &PlanHost, request_len: usize, op_count: usize) {
    serve(host, request_len, |mut query, options| {
        let (tensor_bytes, element_bytes) = (query.sizes()?, query.sizes()?);
        let views = table::collect((0..query.next() as usize / 3).map(|_| View {
            tensor: query.next() as usize,
            source: query.next() as usize,
            byte_offset: query.next() as u64,
        }))?;
        let indices = query.rest()?;
        drop(query);
        let lists = split_lists(&indices)?;
        let (own, rest) = lists.split_first_chunk().unwrap_or((&[&[]; 4], &[]));
        let (ops, contiguous) = rest.split_at_checked(5 * op_count).unwrap_or_default();
        let ops = table::collect(ops.as_chunks().0.iter().map(
            |&[inputs, outputs, workspaces, required, optional]| Op {
                inputs,
                outputs,
                workspaces,
                in_place: required.as_chunks().0,
                may_in_place: optional.as_chunks().0,
            },
        ))?;
        let [inputs, outputs, lifelong, external] = *own;
        let graph = Graph {
            tensor_bytes: &tensor_bytes,
            element_bytes: &element_bytes,
            ops: &ops,
            inputs,
            outputs,
            lifelong,
            external,
            views: &views,
            contiguous,
        };
        Ok(describe(&plan::plan_graph(&graph, options)?, 7)?)
    });
}

/// Verifies a plan. Query: options with the size as capacity, buffers, contiguous lists. Answer:
/// the base alignment, then each piece's start and end.
#[wasm_bindgen(js_name = verifyPlan)]
pub fn verify_plan(host: &PlanHost, request_len: usize) {
    serve(host, request_len, |mut query, options| {
        let buffers = query.buffers()?;
        let indices = query.rest()?;
        drop(query);
        let size_bytes = options.capacity_bytes.unwrap_or(0);
        let plan = Plan::verified(
            buffers,
            &split_lists(&indices)?,
            options.alignment,
            size_bytes,
        )?;
        let mut answer = table::with_capacity(2 + 2 * plan.pieces().len())?;
        answer.extend_from_slice(&[OK, plan.alignment() as f64]);
        for piece in plan.pieces() {
            answer.extend_from_slice(&[piece.start as f64, piece.end as f64]);
        }
        Ok(answer)
    });
}

/// An answer starts with this, or with the number of an error.
const OK: f64 = 0.0;
const ABSENT: f64 = -1.0;

/// The job is not a pointer, which would keep the solver in the module that only verifies.
fn serve(
    host: &PlanHost,
    request_len: usize,
    job: impl FnOnce(PlanQuery, &Options<'_>) -> Result<Vec<f64>, PlanError>,
) {
    let watch =
        |now: Progress| match host.watch(now.size_bytes as f64, now.lower_bound_bytes as f64) {
            Ok(true) => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        };
    let answer = PlanQuery::read(host, request_len).and_then(|mut query| {
        let options = Options {
            alignment: query.next() as u64,
            capacity_bytes: query.optional(),
            // With a time limit, the watcher alone ends the search.
            search_steps: query.optional().map(|_| u64::MAX),
            watch: Some(&watch),
        };
        job(query, &options)
    });
    // If this fails, the host finds that it has no answer.
    let _ = match answer {
        Ok(numbers) => host.write(&numbers),
        Err(error) => host.write(&describe_error(error)),
    };
}

struct PlanQuery {
    numbers: Vec<f64>,
    at: usize,
}

impl PlanQuery {
    fn read(host: &PlanHost, len: usize) -> Result<Self, PlanError> {
        let mut numbers = table::filled(0.0, len)?;
        host.read(&mut numbers)
            .map_err(|_| PlanError::OutOfMemory)?;
        Ok(Self { numbers, at: 0 })
    }

    fn next(&mut self) -> f64 {
        self.at += 1;
        self.numbers.get(self.at - 1).copied().unwrap_or(ABSENT)
    }

    fn optional(&mut self) -> Option<u64> {
        let number = self.next();
        (number >= 0.0).then_some(number as u64)
    }

    fn sizes(&mut self) -> Fallible<Vec<u64>> {
        table::collect((0..self.next() as usize).map(|_| self.next() as u64))
    }

    fn buffers(&mut self) -> Fallible<Vec<Buffer>> {
        table::collect((0..self.next() as usize).map(|_| Buffer {
            lower: self.next() as i64,
            upper: self.next() as i64,
            size_bytes: self.next() as u64,
            alignment: self.next() as u64,
            offset: self.optional(),
            alias_of: self.optional().map(|index| index as usize),
            view_of: self.optional().map(|index| index as usize),
            byte_offset: self.next() as u64,
            external: self.next() == 1.0,
        }))
    }

    fn rest(&self) -> Fallible<Vec<usize>> {
        table::collect(
            self.numbers
                .get(self.at..)
                .unwrap_or(&[])
                .iter()
                .map(|&n| n as usize),
        )
    }
}

fn split_lists(mut numbers: &[usize]) -> Fallible<Vec<&[usize]>> {
    let mut lists = Vec::new();
    while let Some((&len, rest)) = numbers.split_first() {
        let list;
        (list, numbers) = rest.split_at_checked(len).unwrap_or_default();
        table::push(&mut lists, list)?;
    }
    Ok(lists)
}

/// The first `fields` of each buffer's row, and then the optional pairs that were taken.
fn describe(plan: &Plan, fields: usize) -> Fallible<Vec<f64>> {
    let taken = plan.taken_in_place().as_flattened();
    let mut answer = table::with_capacity(4 + fields * plan.buffers().len() + taken.len())?;
    let (size, bound) = (plan.size_bytes() as f64, plan.lower_bound_bytes() as f64);
    answer.extend_from_slice(&[OK, size, bound, f64::from(plan.is_optimal())]);
    for buffer in plan.buffers() {
        let row = [
            buffer.offset.map_or(ABSENT, |offset| offset as f64),
            buffer.lower as f64,
            buffer.upper as f64,
            number_of(buffer.alias_of),
            number_of(buffer.view_of),
            buffer.byte_offset as f64,
            f64::from(buffer.external),
        ];
        answer.extend(row.iter().take(fields));
    }
    answer.extend(taken.iter().map(|&tensor| tensor as f64));
    Ok(answer)
}

fn number_of(index: Option<usize>) -> f64 {
    index.map_or(ABSENT, |index| index as f64)
}

/// The error's number and its facts. `pkg-template/plan/faults.ts` words them.
fn describe_error(error: PlanError) -> [f64; 4] {
    let about = |number, buffer: usize| [number, buffer as f64, 0.0, 0.0];
    match error {
        PlanError::OutOfMemory => about(1.0, 0),
        // The host has checked the count and the alignments.
        PlanError::TooLarge | PlanError::TooManyBuffers | PlanError::ZeroAlignment => about(2.0, 0),
        PlanError::BadLifetime { buffer } => about(3.0, buffer),
        PlanError::Misaligned { buffer } => about(4.0, buffer),
        PlanError::OutOfBounds { buffer } => about(5.0, buffer),
        PlanError::BadAlias { buffer } => about(6.0, buffer),
        PlanError::BadList { buffer } => about(7.0, buffer),
        PlanError::Overlap { first, second } => [8.0, first as f64, second as f64, 0.0],
        PlanError::DoesNotFit {
            proved,
            lower_bound_bytes,
        } => [9.0, f64::from(proved), lower_bound_bytes as f64, 0.0],
        PlanError::BadView { buffer } => about(10.0, buffer),
        PlanError::Graph {
            op,
            tensor,
            fault,
            other,
        } => [
            11.0 + f64::from(fault as u8),
            tensor as f64,
            number_of(other),
            number_of(op),
        ],
    }
}
