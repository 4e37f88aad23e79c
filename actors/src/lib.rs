//! Weir's actors: fragments, edges, backfill and supervision.
