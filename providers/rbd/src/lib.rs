//! Hawser's provider for Ceph RBD.
