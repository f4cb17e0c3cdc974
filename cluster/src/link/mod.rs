//! Keeps the ranks in step. They agree on each step of a call before any data moves, always by the same exchange. So
//! whatever a rank does next, failing and leaving included, meets what the others wait for, and nothing hangs.

mod pairs;
mod process;
mod statement;

pub(crate) use process::{Membership, leave_at_exit};
pub(crate) use statement::{Payload, Statement};

use crate::mpi::{Communicator, Message, Plain, Request};
use anyaccel::{Error, Result};
use anyaccel_core::error;
use pairs::Mailbox;
use statement::{Header, Text, objection};
use std::fmt;
use std::time::{Duration, Instant};

const DATA_TAG: i32 = 0;
const NOTE_TAG: i32 = 1;

/// A rank waits this long before it looks for other messages, or lets another process have its core.
const SPIN: Duration = Duration::from_micros(5);
/// After this long it sleeps, for a small share of the time that it has waited.
const DOZE: Duration = Duration::from_millis(5);
const MAX_SLEEP: Duration = Duration::from_millis(1);

pub(crate) struct Link {
    pub communicator: Communicator,
    /// This rank's header, and then each rank's. MPI has their address during a round.
    headers: Vec<Header>,
    round: Option<Request>,
    /// How many rounds of agreement among all ranks have ended.
    rounds: u64,
    /// The calls that this rank has begun with each other rank, and last those with all of them.
    calls: Vec<u64>,
    mailbox: Mailbox,
    /// Why there are no more calls.
    closed: Option<Error>,
}

/// Polls until `is_done`, which is told how long it has been.
fn wait(mut is_done: impl FnMut(Duration) -> bool) {
    let (start, mut waited) = (Instant::now(), Duration::ZERO);
    while !is_done(waited) {
        if waited > DOZE {
            std::thread::sleep(MAX_SLEEP.min(waited / 64));
        } else if waited > SPIN {
            std::thread::yield_now();
        }
        waited = start.elapsed();
    }
}

impl Link {
    fn new(communicator: Communicator) -> Self {
        Self {
            headers: vec![Header::zeroed(); communicator.size + 1],
            calls: vec![0; communicator.size + 1],
            communicator,
            round: None,
            rounds: 0,
            mailbox: Mailbox::default(),
            closed: None,
        }
    }

    /// Gives the number of a new call with one peer, or with all ranks. It is part of each statement, so a rank that has
    /// missed a call is never paired with a later one.
    pub(crate) fn begin_call(&mut self, peer: Option<usize>) -> Result<u64> {
        self.closed.clone().map_or(Ok(()), Err)?;
        let count = &mut self.calls[peer.unwrap_or(self.communicator.size)];
        *count += 1;
        Ok(*count)
    }

    /// Waits for every rank's statement. If one objects, all get the same error.
    pub(crate) fn agree(&mut self, statement: Statement<'_>) -> Result<()> {
        self.start_round(Header::new(statement));
        wait(|waited| self.round_has_ended((waited > SPIN).then_some(statement.text)));
        let headers = &self.headers[1..];
        if headers.iter().all(|header| header.agrees_with(&headers[0])) {
            return Ok(());
        }
        let mut ended = (0..headers.len()).filter(|&rank| headers[rank].has_left());
        if let Some(first) = ended.next() {
            let others = String::from_iter(ended.take(7).map(|rank| format!(" and rank {rank}")));
            let error = error!(
                Cluster,
                "rank {first}{others} ended while this one was in {}", statement.text
            );
            return Err(self.closed.insert(error).clone());
        }
        let texts = self.communicator.all_gather(Text::new(statement));
        Err(objection(&Vec::from_iter(
            (0..texts.len()).map(|rank| (rank, &headers[rank], &texts[rank])),
        )))
    }

    /// What a rank sent with the statement on which it last agreed with this one.
    pub(crate) fn payload(&self, rank: usize) -> &Payload {
        &self.headers[rank + 1].payload
    }

    fn start_round(&mut self, header: Header) {
        self.headers[0] = header;
        let own = self.headers.as_mut_ptr();
        // SAFETY: the vector never grows, and is neither used nor dropped while there is a round.
        self.round = Some(unsafe { self.communicator.start_all_gather(own, own.add(1)) });
    }

    /// Given what this rank is doing, it also turns away those that wait for it alone.
    fn round_has_ended(&mut self, activity: Option<fmt::Arguments<'_>>) -> bool {
        if self.round.take_if(|round| self.communicator.is_done(round)).is_some() {
            self.rounds += 1;
        } else if let Some(activity) = activity.filter(|_| self.round.is_some()) {
            self.refuse_earlier_pairs(activity);
        }
        self.round.is_none()
    }

    /// Tells the others that this rank makes no more calls, and does not wait for them.
    fn start_leaving(&mut self) {
        if self.closed.is_none() {
            self.closed = Some(error!(Cluster, "this rank has left the cluster"));
            self.start_round(Header::LEAVING);
        }
    }

    /// Whether MPI has finished with the link's memory for good.
    fn has_left(&mut self) -> bool {
        self.closed.is_some()
            && self.round_has_ended(Some(format_args!("the act of leaving")))
            && self.mailbox.has_sent_all(&self.communicator)
    }

    /// Sends and receives all at once.
    ///
    /// # Safety
    ///
    /// The peers have agreed on the messages and their order, and nothing else uses the memory.
    pub(crate) unsafe fn swap(&self, sends: &[Message], receives: &[Message]) {
        let (communicator, mut requests) = (&self.communicator, Vec::new());
        // SAFETY: the requests are finished below.
        unsafe {
            receives
                .iter()
                .for_each(|&own| communicator.start_receive(own, DATA_TAG, &mut requests));
            sends.iter().for_each(|&own| communicator.start_send(own, DATA_TAG, &mut requests));
        }
        requests.into_iter().for_each(|request| communicator.finish(request));
    }
}
