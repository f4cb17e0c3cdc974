//! A rank's view of its job: who it is, and which device is its own.

use crate::call::Call;
use crate::link::{Membership, leave_at_exit};
use crate::nccl::{Id, Nccl};
use crate::node::Node;
use anyaccel::ndarray::Ix1;
use anyaccel::{
    DType, Device, DeviceKind, Element, PinnedArray, Priority, Result, Runtime, RuntimeBuilder,
    Stream, TensorRef, raw,
};
use anyaccel_core::{bail, error, lock};
use std::fmt;
use std::sync::{Arc, Mutex};

/// The whole job stays joined until the process ends.
static JOB: Mutex<Option<Cluster>> = Mutex::new(None);

/// The processes that run one program together, as one of them sees them. Clones are the same cluster.
///
/// Every rank makes the same calls in the same order, from the thread that joined.
#[derive(Clone)]
pub struct Cluster(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub rank: usize,
    pub size: usize,
    pub device: Device,
    /// Or why there is none.
    pub nccl: Result<Nccl>,
    /// For transfers that overlap arithmetic.
    pub side_stream: Stream,
    pub staging: Mutex<Option<PinnedArray<u8, Ix1>>>,
    /// A process that runs alone has none.
    pub membership: Option<Membership>,
    mpi: &'static str,
    runtime: Runtime,
}

/// What carries tensors between ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// Nothing: no launcher started this process.
    Alone,
    /// MPI. A GPU's tensors pass through pinned host memory.
    Mpi,
    /// NCCL, from one GPU's memory to another's.
    Nccl,
}

impl Cluster {
    /// Joins the job that `mpirun` or `srun` started, or else is a cluster of one. A later call returns the same cluster.
    ///
    /// # Errors
    ///
    /// [`Cluster`](anyaccel::ErrorKind::Cluster) if a launcher's library cannot be loaded or does not see the other
    /// ranks, and those of [`Runtime::device`] on any rank.
    #[doc(alias("MPI_Init", "MPI_COMM_WORLD", "init"))]
    pub fn join() -> Result<Self> {
        let mut job = lock(&JOB);
        job.clone().map_or_else(|| Self::join_as(&mut job, Runtime::builder()), Ok)
    }

    /// [`join`](Self::join) with this rank's own settings.
    ///
    /// # Errors
    ///
    /// Also [`InvalidSetting`](anyaccel::ErrorKind::InvalidSetting) if the process has joined already.
    pub fn join_with(settings: RuntimeBuilder) -> Result<Self> {
        match &mut *lock(&JOB) {
            Some(_) => bail!(
                InvalidSetting,
                "this process has joined its job already, with other settings"
            ),
            job => Self::join_as(job, settings),
        }
    }

    fn join_as(job: &mut Option<Self>, settings: RuntimeBuilder) -> Result<Self> {
        Ok(job.insert(Self::new(Membership::of_job()?, settings)?).clone())
    }

    /// A cluster of the ranks in one of the program's own communicators, all of which call this. It works on a copy, so
    /// its messages meet none of the program's, and the program still finalises MPI.
    ///
    /// # Errors
    ///
    /// Also [`Cluster`](anyaccel::ErrorKind::Cluster) unless the program has started MPICH or Open MPI.
    ///
    /// # Safety
    ///
    /// `communicator` is a live intracommunicator: C's `MPI_Comm`, cast to an integer. The program's thread level lets
    /// this thread call MPI whenever it uses or drops the cluster.
    pub unsafe fn adopt(communicator: usize, settings: RuntimeBuilder) -> Result<Self> {
        // SAFETY: the caller vouches for the communicator and the thread.
        Self::new(Some(unsafe { Membership::adopt(communicator)? }), settings)
    }

    fn new(membership: Option<Membership>, settings: RuntimeBuilder) -> Result<Self> {
        let (mut rank, mut size, mut mpi, mut node, mut settings) = (0, 1, "", 0, settings);
        if let Some(membership) = &membership {
            let survey = membership.with(|link| {
                let own = &link.communicator;
                (rank, size, mpi) = (own.rank, own.size, own.mpi.name());
                Ok(Node::survey(own))
            })?;
            (node, settings) = (survey.id, settings.share_of_cores(survey.cores));
        }
        // The program's own criteria run here, outside any call.
        let found = settings.build().and_then(|runtime| Ok((runtime.device()?, runtime)));
        let (runtime, device, side_stream, is_all_cuda) =
            Call::run(membership.as_ref(), None, "join", |call| {
                let (best, runtime) = found?;
                let is_cuda = best.info().kind() == DeviceKind::Cuda;
                call.agree_on(
                    format_args!("the devices"),
                    &[node, u64::from(!best.is_cpu()), is_cuda.into()],
                )?;
                let earlier =
                    (0..rank).filter(|&other| call.payload(other)[..2] == [node, 1]).count();
                let is_all_cuda = (0..size).all(|other| call.payload(other)[2] == 1);
                let device = if best.is_cpu() {
                    best
                } else {
                    runtime.devices()[earlier % runtime.devices().len()].clone()
                };
                let side_stream = device.stream(Priority::High)?;
                call.agree(format_args!("the streams"))?;
                Ok((runtime, device, side_stream, is_all_cuda))
            })?;
        let nccl = match is_all_cuda && size > 1 {
            true => Call::run(membership.as_ref(), None, "join", |call| {
                start_nccl(call, &device, rank, size)
            })
            .inspect_err(|reason| tracing::warn!("tensors go through MPI, not NCCL: {reason}")),
            false => Err(error!(Unsupported, "it takes two or more ranks, all on CUDA GPUs")),
        };
        // Host functions then keep to this rank's share of the cores too. An earlier default stays.
        let _ = runtime.install();
        let staging = Mutex::default();
        Ok(Self(Arc::new(Shared {
            rank,
            size,
            device,
            nccl,
            side_stream,
            staging,
            membership,
            mpi,
            runtime,
        })))
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.rank
    }

    /// The number of ranks.
    #[doc(alias("world_size"))]
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// This rank's GPU or the CPU. The tensors that it sends and receives are there.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The runtime that the device is of.
    pub fn runtime(&self) -> &Runtime {
        &self.0.runtime
    }

    /// What carries tensors. It is the same on every rank, and the cluster's `Display` says why it is not NCCL.
    pub fn transport(&self) -> Transport {
        match (&self.0.membership, &self.0.nccl) {
            (None, _) => Transport::Alone,
            (_, Ok(_)) => Transport::Nccl,
            (_, Err(_)) => Transport::Mpi,
        }
    }

    /// Runs a call of all ranks.
    pub(crate) fn call<R>(
        &self,
        name: &'static str,
        body: impl FnOnce(&mut Call<'_>) -> Result<R>,
    ) -> Result<R> {
        Call::run(self.0.membership.as_ref(), None, name, body)
    }

    pub(crate) fn check_device<T: Element>(&self, tensor: &TensorRef<T>) -> Result<()> {
        let (own, found) = (self.device(), tensor.device());
        if own != found {
            bail!(
                DeviceMismatch,
                "the tensor is on {found}, not on this rank's {own}: make it on `cluster.device()`"
            );
        }
        Ok(())
    }
}

/// Every rank gets a communicator that has given a right sum, or the same reason why not.
fn start_nccl(call: &mut Call<'_>, device: &Device, rank: usize, size: usize) -> Result<Nccl> {
    let mut nccl = Nccl::load()?;
    let mut id = if rank == 0 { nccl.new_id()? } else { Id([0; _]) };
    let mut probe = device.full([1024], (rank + 1) as f64)?;
    raw::lend(device, (&mut probe,), |on, (address,)| {
        call.agree(format_args!("loading NCCL"))?;
        // SAFETY: the ranks have just agreed, and the id is a local.
        unsafe { call.link().communicator.broadcast(id.0.as_mut_ptr(), size_of::<Id>(), 0) };
        nccl.connect(on, id, rank, size)?;
        call.agree(format_args!("starting NCCL"))?;
        // SAFETY: the ranks have just agreed, and the tensor is lent to the stream.
        let queued = unsafe { nccl.sum(on, address as _, 1024 * size_of::<f64>(), DType::F64) };
        call.or_abort(queued);
        Ok(())
    })??;
    if probe.download()?.iter().any(|&sum| sum != (size * (size + 1) / 2) as f64) {
        bail!(DeviceFailure, "NCCL gave a wrong sum");
    }
    call.agree(format_args!("checking NCCL"))?;
    leave_at_exit();
    Ok(nccl)
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Dropping NCCL's communicator would cut short the transfers that are still queued.
        if self.nccl.is_ok() {
            let _ = self.device.synchronize();
        }
    }
}

/// Clusters are equal if they are clones.
impl PartialEq for Cluster {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Cluster {}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shared { rank, size, device, mpi, nccl, membership, .. } = &*self.0;
        write!(f, "rank {rank} of {size} on {device}, ")?;
        match (membership, nccl) {
            (None, _) => write!(f, "alone"),
            (_, Ok(_)) => write!(f, "through {mpi} and NCCL"),
            (_, Err(_)) if device.is_cpu() => write!(f, "through {mpi}"),
            (_, Err(reason)) => write!(f, "through {mpi}, without NCCL ({reason})"),
        }
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cluster({self})")
    }
}
