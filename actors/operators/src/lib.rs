//! Weir's incremental operators.
