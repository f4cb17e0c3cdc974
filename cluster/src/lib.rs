#![doc = include_str!("../README.md")]

mod call;
mod cluster;
mod collectives;
mod distributed;
mod link;
mod mpi;
mod nccl;
mod node;
mod overlap;
mod parts;
mod sparse;
mod staging;
mod transfer;

pub use cluster::{Cluster, Transport};
pub use distributed::{Boundary, DistributedOrScalar, DistributedTensor, Halo};
pub use sparse::DistributedCsr;
