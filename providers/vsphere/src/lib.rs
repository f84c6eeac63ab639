//! Hawser's provider for vSphere CNS.
