//! Weir's chunks, runs and manifest.
