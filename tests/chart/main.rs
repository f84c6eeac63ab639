//! The Helm chart, as rendered and as installed on a real control plane. No container runs here.

mod helm;
mod install;
mod node_policy;
mod providers;
mod release;
mod render;
