//! Weir's benchmarks, each beside a peer.
