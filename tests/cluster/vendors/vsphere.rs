//! vSphere.
