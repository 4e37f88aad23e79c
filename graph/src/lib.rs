//! Weir's graph definitions and their SQL plans.
