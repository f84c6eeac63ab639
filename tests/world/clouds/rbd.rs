//! RBD.
