//! How the ranks on one machine divide its cores.

use crate::mpi::Communicator;

/// A bit for each core that a process may run on.
type Mask = [u64; 16];

pub(crate) struct Node {
    /// The same for all its ranks, and for no others.
    pub id: u64,
    /// How many threads this rank can run without taking another's core.
    pub cores: usize,
}

impl Node {
    /// All ranks call this.
    pub(crate) fn survey(communicator: &Communicator) -> Self {
        let node = communicator.node();
        let ([id], masks) =
            (node.all_gather([communicator.rank as u64])[0], node.all_gather(affinity()));
        let cores = share(&masks[node.rank], &masks, usable_cores());
        node.free();
        Self { id, cores }
    }
}

fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Where the system does not say, all ranks seem to share all cores.
fn affinity() -> Mask {
    #[cfg(target_os = "linux")]
    {
        let mut mask = Mask::default();
        // SAFETY: the mask has the size that is given.
        if unsafe { libc::sched_getaffinity(0, size_of::<Mask>(), mask.as_mut_ptr().cast()) } == 0 {
            return mask;
        }
    }
    [u64::MAX; _]
}

/// Each core is divided among the ranks that may use it. `usable` is fewer than those where a container has a quota.
fn share(own: &Mask, all: &[Mask], usable: usize) -> usize {
    let has = |mask: &Mask, core: usize| mask[core / 64] >> (core % 64) & 1 == 1;
    let cores = Vec::from_iter((0..64 * own.len()).filter(|&core| has(own, core)));
    if usable < cores.len() {
        return (usable / all.len()).max(1);
    }
    let users = |&core: &usize| all.iter().filter(|mask| has(mask, core)).count() as f64;
    ((cores.iter().map(|core| users(core).recip()).sum::<f64>() + 1e-6) as usize).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(masks: &[u64], quota: usize) -> Vec<usize> {
        let all = Vec::from_iter(
            masks.iter().map(|&bits| std::array::from_fn(|at| if at == 1 { bits } else { 0 })),
        );
        let usable = |own: &Mask| quota.min(own[1].count_ones() as usize);
        all.iter().map(|own| share(own, &all, usable(own))).collect()
    }

    #[test]
    fn ranks_divide_only_the_cores_that_they_share() {
        assert_eq!(shares(&[0xfff; 3], 99), [4; 3]);
        assert_eq!(shares(&[0xff; 3], 99), [2; 3]);
        assert_eq!(shares(&[0x00ff, 0xff00, 0xff00], 99), [8, 4, 4]);
        assert_eq!(shares(&[0b11; 4], 99), [1; 4]);
        assert_eq!(shares(&[u64::MAX; 2], 6), [3; 2]);
    }
}
