//! Azure Files.
