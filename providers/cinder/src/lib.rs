//! Hawser's provider for OpenStack Cinder.
