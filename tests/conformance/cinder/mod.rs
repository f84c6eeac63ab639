//! Cinder.
