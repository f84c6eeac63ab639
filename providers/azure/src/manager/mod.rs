//! Azure Resource Manager, as every kind of resource has it: tokens, requests, pages and errors.

mod credential;
pub(crate) mod errors;
mod reads;
mod wire;

pub use self::{
    errors::mentions,
    reads::together,
    wire::{Answer, Request, Wire},
};
