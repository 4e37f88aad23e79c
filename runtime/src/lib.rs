//! SQL views kept up to date, exactly once, in one process.
