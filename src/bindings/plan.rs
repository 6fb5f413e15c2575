//! The planner, as the package calls it.
