//! Chooses the passes for a load, and says what JavaScript must do around ORT's sessions.

use bumpalo::Bump;
use serde::{Deserialize, Serialize};

use crate::cost::{MIB, budget_for, fixed_bytes, load_bytes, node_count, usable_in};
use crate::file::Refusal;
use crate::file::listing::{InFile, tensors_of};
use crate::file::loadable::Loadable;
use crate::graph::{Maker, Model, TOP};
use crate::passes::tables::{MIN_TABLE_BYTES, Table};
use crate::passes::{Finding, branch, columns, last_logits, tables, tied};
use crate::stages::{self, Budget, Shapes, Slots};

/// No pass gains anything on a model that has a larger structure than this, and no large tensor.
const MAX_IDLY_PARSED_BYTES: usize = 4 << 20;
/// Of a tied table under `"auto"`.
const MAX_PART_BYTES: u64 = 32 * MIB;
/// About the least that a node takes in a file.
const STORED_NODE_BYTES: usize = 40;

#[derive(Deserialize, Clone, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    /// A text that no other load uses, and that the model does not contain.
    pub tag: String,
    /// Whether the files stay open after the load.
    pub keeps_files: bool,
    /// Whether ORT folds and packs constants, as it does by default.
    pub is_optimised: bool,
    pub last_logits: bool,
    pub max_bytes: u64,
    pub keeps_nothing: bool,
    /// How many other models share `max_bytes`.
    pub other_count: u64,
    /// Which branch of a merged decoder to cut.
    pub branch: bool,
}

/// The inputs that rewrites have added.
#[derive(Serialize, Default)]
#[serde(rename_all = "camelCase")]
pub struct Rewrites {
    pub tables: Vec<Table>,
    pub last_logits: bool,
    pub findings: Vec<Finding>,
}

/// A load in one session.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Whole {
    pub rewrites: Rewrites,
    pub loadable: Loadable,
    /// About the least budget for the load.
    pub least_bytes: u64,
    /// Whether `max_bytes` also leaves room for a run.
    pub has_room: bool,
}

/// The first half of a load in stages.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    pub rewrites: Rewrites,
    pub loadable: Loadable,
    /// The input that chooses the branch, if the model is a merged decoder.
    pub condition: Option<String>,
    /// The names of the model's inputs, with those that rewrites have added, and of its outputs.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    pub loadable: Loadable,
    pub is_kept: bool,
    pub inputs: Vec<String>,
    pub fed: Vec<InFile>,
    pub copies: Vec<(String, String)>,
}

/// Either stages, or the least budget that would do.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stages {
    pub stages: Vec<Stage>,
    pub least_bytes: Option<u64>,
}

fn rewrite(model: &mut Model, settings: &Settings, max_part_bytes: u64) -> Rewrites {
    let mut rewrites = Rewrites::default();
    if settings.keeps_files || settings.last_logits {
        rewrites
            .findings
            .extend(last_logits::apply(model, settings.last_logits));
        rewrites.last_logits = rewrites
            .findings
            .iter()
            .any(|finding| finding.why_not.is_none());
    }
    if settings.keeps_files {
        let tied;
        (rewrites.tables, tied) = tables::apply(model, &mut rewrites.findings);
        for table in tied
            .into_iter()
            .filter(|_| settings.is_optimised)
            .take(tied::MAX_TABLES)
        {
            rewrites
                .findings
                .extend(tied::apply(model, table, max_part_bytes));
        }
    }
    rewrites
}

pub fn whole(structure: &[u8], settings: &Settings) -> Result<Whole, Refusal> {
    let arena = Bump::new();
    let has_large = || {
        tensors_of(structure)
            .iter()
            .any(|one| one.range.length_bytes >= MIN_TABLE_BYTES)
    };
    let is_worth_it =
        structure.len() <= MAX_IDLY_PARSED_BYTES || settings.last_logits || has_large();
    let mut model = is_worth_it
        .then(|| Model::parse(structure, Maker::new(&arena, &settings.tag)))
        .flatten();
    let rewrites = model
        .as_mut()
        .map(|model| rewrite(model, settings, MAX_PART_BYTES))
        .unwrap_or_default();
    let rewritten = model
        .as_ref()
        .filter(|_| rewrites.last_logits || !rewrites.tables.is_empty())
        .map(Model::encode);
    let loadable = Loadable::of(rewritten.as_deref().unwrap_or(structure), &settings.tag)?;

    let (weight_bytes, node_count) = match &model {
        Some(model) => (load_bytes(model), node_count(model)),
        None => (
            loadable.weight_bytes.saturating_mul(2),
            structure.len() / STORED_NODE_BYTES,
        ),
    };
    let fixed_bytes = fixed_bytes(loadable.model.len(), node_count);
    let used_bytes = weight_bytes.saturating_add(fixed_bytes);
    let budget = budget(settings, fixed_bytes);
    let shared_bytes = weight_bytes.saturating_mul(budget.sharer_count);
    let has_room = shared_bytes.saturating_add(fixed_bytes + budget.run_bytes())
        <= usable_in(settings.max_bytes);
    Ok(Whole {
        rewrites,
        loadable,
        least_bytes: budget_for(used_bytes),
        has_room,
    })
}

fn budget(settings: &Settings, fixed_bytes: u64) -> Budget {
    Budget {
        sharer_count: settings.other_count + 1,
        ..Budget::new(settings.max_bytes, fixed_bytes, settings.keeps_nothing)
    }
}

/// A model that is ready to be cut.
struct Cuttable<'a> {
    model: Model<'a>,
    rewrites: Rewrites,
    condition: Option<String>,
    budget: Budget,
}

impl<'a> Cuttable<'a> {
    fn of(structure: &'a [u8], settings: &'a Settings, arena: &'a Bump) -> Option<Self> {
        let mut model = Model::parse(structure, Maker::new(arena, &settings.tag))?;
        let mut budget = budget(settings, fixed_bytes(structure.len(), node_count(&model)));
        let choice = branch::find(&model);
        let condition = choice.map(|place| model.node(place).input(0).to_string());
        if let Some(place) = choice {
            branch::take(&mut model, place, settings.branch)?;
            budget.sharer_count *= 2;
        }
        let rewrites = rewrite(&mut model, settings, budget.stage_bytes());
        columns::apply(&mut model, budget.part_bytes());
        model.tidy();
        Some(Self {
            model,
            rewrites,
            condition,
            budget,
        })
    }
}

/// About the least budget for a load in stages. `None` if the graph cannot be cut.
pub fn least_for_stages(structure: &[u8], settings: &Settings) -> Option<u64> {
    let mut least_bytes = 0;
    for branch in [true, false] {
        let (arena, settings) = (
            Bump::new(),
            Settings {
                max_bytes: 0,
                branch,
                ..settings.clone()
            },
        );
        let Cuttable {
            model,
            budget,
            condition,
            ..
        } = Cuttable::of(structure, &settings, &arena)?;
        least_bytes = Slots::of(&model)?
            .costs
            .iter()
            .map(|&cost| budget.least_for(cost))
            .fold(least_bytes, u64::max);
        if condition.is_none() {
            break;
        }
    }
    Some(least_bytes)
}

fn uncuttable() -> Refusal {
    "cannot be cut into stages: its graph has sparse weights, a cycle, or a name that is ambiguous"
        .into()
}

pub fn probe(structure: &[u8], settings: &Settings) -> Result<Probe, Refusal> {
    let arena = Bump::new();
    let Cuttable {
        model,
        rewrites,
        condition,
        ..
    } = Cuttable::of(structure, settings, &arena).ok_or_else(uncuttable)?;
    let slots = Slots::of(&model).ok_or_else(uncuttable)?;
    let loadable = Loadable::of(&model.encode_with(&stages::probe(&slots)), &settings.tag)?;
    let top = &model.graphs[TOP];
    let outputs = top
        .outputs
        .iter()
        .map(|output| output.name.into())
        .collect();
    Ok(Probe {
        rewrites,
        loadable,
        condition,
        inputs: top.required_inputs(),
        outputs,
    })
}

/// The passes are deterministic, so this sees the graph whose probe gave `shapes`.
pub fn stages(structure: &[u8], settings: &Settings, shapes: &Shapes) -> Result<Stages, Refusal> {
    let arena = Bump::new();
    let Cuttable { model, budget, .. } =
        Cuttable::of(structure, settings, &arena).ok_or_else(uncuttable)?;
    let slots = Slots::of(&model).ok_or_else(uncuttable)?;
    let finish = |stage: stages::Stage| {
        let stages::Stage {
            graph,
            is_kept,
            fed,
            copies,
        } = stage;
        let mut inputs = graph.required_inputs();
        inputs.truncate(inputs.len().saturating_sub(fed.len()));
        Ok(Stage {
            loadable: Loadable::of(&model.encode_with(&graph), &settings.tag)?,
            is_kept,
            inputs,
            fed,
            copies,
        })
    };
    Ok(match stages::stages(&slots, shapes, &budget) {
        Ok(stages) => Stages {
            stages: stages
                .into_iter()
                .map(finish)
                .collect::<Result<_, Refusal>>()?,
            least_bytes: None,
        },
        Err(least_bytes) => Stages {
            stages: Vec::new(),
            least_bytes: Some(least_bytes),
        },
    })
}
