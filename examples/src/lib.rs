//! Graphs and programs that show Weir at work.
