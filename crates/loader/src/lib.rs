//! Planning, dealing and making of training batches.
