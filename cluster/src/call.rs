//! One call that several ranks make together, in steps on each of which they agree.

use crate::link::{Link, Membership, Payload, Statement};
use anyaccel::{Error, Result};
use std::fmt;

pub(crate) struct Call<'a> {
    /// A rank that has no others needs none.
    link: Option<&'a mut Link>,
    /// The one other rank in the call, unless it is of all ranks.
    peer: Option<usize>,
    name: &'static str,
    pub number: u64,
    steps: usize,
    /// Whether the others know that the call has failed.
    has_objected: bool,
    own_payload: Payload,
}

impl Call<'_> {
    /// If `body` fails on this rank, the others get its error at their next step.
    pub(crate) fn run<R>(
        membership: Option<&Membership>,
        peer: Option<usize>,
        name: &'static str,
        body: impl FnOnce(&mut Call<'_>) -> Result<R>,
    ) -> Result<R> {
        let run = |link: Option<&mut Link>, number| {
            let mut call = Call {
                link,
                peer,
                name,
                number,
                steps: 0,
                has_objected: false,
                own_payload: [0; _],
            };
            body(&mut call).inspect_err(|error| call.object(error))
        };
        match membership {
            Some(membership) => membership.with(|link| {
                let number = link.begin_call(peer)?;
                run(Some(link).filter(|link| link.communicator.size > 1), number)
            }),
            None => run(None, 0),
        }
    }

    /// Waits until the others have reached a step that has the same description.
    pub(crate) fn agree(&mut self, step: fmt::Arguments<'_>) -> Result<()> {
        self.agree_on(step, &[])
    }

    /// [`agree`](Self::agree), and gives the others a few numbers.
    pub(crate) fn agree_on(&mut self, step: fmt::Arguments<'_>, numbers: &[u64]) -> Result<()> {
        let mut payload = Payload::default();
        payload[..numbers.len()].copy_from_slice(numbers);
        self.own_payload = payload;
        let Self { name, number, .. } = *self;
        self.state(Statement {
            text: format_args!("call {number}, `{name}` ({step})"),
            outcome: Ok(&payload),
        })
    }

    /// The numbers that another rank gave at the last step.
    pub(crate) fn payload(&self, rank: usize) -> &Payload {
        self.link.as_ref().map_or(&self.own_payload, |link| link.payload(rank))
    }

    fn object(&mut self, error: &Error) {
        let Self { name, number, .. } = *self;
        if !self.has_objected {
            // The peer may have finished the call already.
            self.steps = 0;
            let _ = self.state(Statement {
                text: format_args!("call {number}, `{name}`"),
                outcome: Err(error),
            });
        }
    }

    fn state(&mut self, statement: Statement<'_>) -> Result<()> {
        let outcome = match (&mut self.link, self.peer) {
            (None, _) => Ok(()),
            (Some(link), None) => link.agree(statement),
            (Some(link), Some(peer)) => link.agree_with(peer, statement, self.steps == 0),
        };
        (self.steps, self.has_objected) = (self.steps + 1, outcome.is_err());
        outcome
    }

    /// There are other ranks.
    pub(crate) fn link(&self) -> &Link {
        self.link.as_ref().expect("a rank that has others has a link")
    }

    /// For a transfer that has been agreed. The others would wait for this rank's part of it for ever.
    pub(crate) fn or_abort(&self, outcome: Result<()>) {
        if let (Err(error), communicator) = (outcome, &self.link().communicator) {
            communicator
                .mpi
                .abort(&format!("rank {} failed in `{}`: {error}", communicator.rank, self.name));
        }
    }
}
