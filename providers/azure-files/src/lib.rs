//! Hawser's provider for Azure Files.
