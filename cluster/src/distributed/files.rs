//! `.npy` files, of which each rank reads and writes its own part.

use super::{DistributedTensor, Division};
use crate::Cluster;
use anyaccel::__private::{PartReader, SharedDraft, write_part};
use anyaccel::{AxisIndex, Element, Result};
use std::path::Path;

impl<T: Element> DistributedTensor<T> {
    /// Reads a `.npy` file that every rank can see, as [`npy::read`](anyaccel::npy::read) does, and divides it along an axis.
    ///
    /// # Errors
    ///
    /// [`InvalidFile`](anyaccel::ErrorKind::InvalidFile), which names the file and what is wrong.
    #[doc(alias("load"))]
    pub fn read_npy(
        cluster: &Cluster,
        path: impl AsRef<Path>,
        axis: impl AxisIndex,
    ) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            let file = PartReader::open(path)?;
            let division = Division::new(cluster, file.shape(), axis.signed())?;
            division.around(cluster.device().upload(&file.read(division.axis, division.range())?)?)
        };
        cluster.call("read_npy", |call| {
            let this = read().map_err(|error| error.context(path.display()))?;
            call.agree(format_args!("{:?} {} from {}", T::DTYPE, this.division, path.display()))
                .map(|()| this)
        })
    }

    /// Writes one `.npy` file, on a file system that the ranks share. An existing file is replaced only once the new one is whole.
    ///
    /// # Errors
    ///
    /// As for [`npy::write`](anyaccel::npy::write).
    #[doc(alias("save"))]
    pub fn write_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, cluster) = (path.as_ref(), self.cluster());
        let in_file = |error: anyaccel::Error| error.context(path.display());
        cluster.call("write_npy", |call| {
            let part = self.local.download()?;
            let draft =
                (cluster.rank() == 0).then(|| SharedDraft::create(path, T::DTYPE, self.shape()));
            let draft = draft.transpose().map_err(in_file)?;
            let step = format_args!("{:?} {} to {}", T::DTYPE, self.division, path.display());
            call.agree_on(step, &draft.as_ref().map_or([0; 2], SharedDraft::id))?;
            let id = [0, 1].map(|at| call.payload(0)[at]);
            write_part(path, id, (self.axis(), self.range().start), &part).map_err(in_file)?;
            call.agree(format_args!("the parts are written"))?;
            draft.map_or(Ok(()), SharedDraft::publish).map_err(in_file)?;
            call.agree(format_args!("the file is in place"))
        })
    }
}
