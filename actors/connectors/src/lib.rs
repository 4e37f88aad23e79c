//! Weir's sources, sinks and formats.
