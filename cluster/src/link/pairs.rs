//! Agreement between two ranks. Each sends the other a note, and waits for the other's.
//!
//! So a note that this rank has not answered means that its sender waits for this rank. If this one waits in a call of all
//! ranks, that is a deadlock. If it waits for a third, it passes the sender's probes on, and a probe that comes back to
//! where it started has found a deadlock too (Chandy, Misra and Haas, 1983). Either is ended by a refusal.

use super::statement::{Header, Statement, Text, objection};
use super::{Link, NOTE_TAG, wait};
use crate::mpi::{Communicator, Message, Plain, Request};
use anyaccel::Result;
use anyaccel_core::bail;
use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

const STATEMENT: u64 = 0;
const REFUSAL: u64 = 1;
const PROBE: u64 = 2;

/// How long a rank waits before it suspects a deadlock. The last to join one then finds it.
const PATIENCE: Duration = Duration::from_millis(100);

#[repr(C)]
#[derive(Clone, Copy)]
struct Note {
    kind: u64,
    sender: u64,
    /// The sender's [`Link::rounds`].
    rounds: u64,
    /// For a probe: the rank that started it, which of that rank's waits it is of, and how often it has been passed on.
    origin: u64,
    wait: u64,
    hops: u64,
    header: Header,
    text: Text,
}

// SAFETY: its fields are plain, and each has a multiple of 8 bytes.
unsafe impl Plain for Note {}

#[derive(Default)]
pub(super) struct Mailbox {
    unanswered: VecDeque<Note>,
    /// A box keeps its note in place while MPI reads it.
    outgoing: Vec<(Box<Note>, Vec<Request>)>,
    waits: u64,
}

impl Mailbox {
    pub(super) fn has_sent_all(&mut self, communicator: &Communicator) -> bool {
        self.outgoing
            .retain_mut(|(_, requests)| !requests.iter_mut().all(|own| communicator.is_done(own)));
        self.outgoing.is_empty()
    }

    fn take(&mut self, is_wanted: impl Fn(&Note) -> bool) -> Option<Note> {
        self.unanswered.remove(self.unanswered.iter().position(is_wanted)?)
    }
}

impl Link {
    /// [`agree`](Self::agree) with one other rank. `is_first` says that the peer may be in no call with this one.
    pub(crate) fn agree_with(
        &mut self,
        peer: usize,
        statement: Statement<'_>,
        is_first: bool,
    ) -> Result<()> {
        let (rank, header, text) =
            (self.communicator.rank, Header::new(statement), Text::new(statement));
        self.post(peer, Note { kind: STATEMENT, header, text, ..Note::zeroed() });
        self.mailbox.waits += 1;
        let own_probe =
            Note { kind: PROBE, origin: rank as u64, wait: self.mailbox.waits, ..Note::zeroed() };
        let (mut unsent_probe, mut answer) = (is_first.then_some(own_probe), None);
        wait(|waited| {
            let probes = self.collect();
            answer = self.mailbox.take(|note| note.sender == peer as u64);
            if answer.is_some() || !is_first {
                return answer.is_some();
            }
            for probe in probes {
                if (probe.origin, probe.wait) == (own_probe.origin, own_probe.wait) {
                    let ranks = probe.hops + 1;
                    let reason = format_args!(
                        "is in {}, and {ranks} ranks wait for each other in a ring: use `shift`",
                        statement.text
                    );
                    self.refuse(|note| note.sender == probe.sender, reason);
                } else if probe.hops < self.communicator.size as u64 {
                    self.post(peer, Note { hops: probe.hops + 1, ..probe });
                }
            }
            unsent_probe
                .take_if(|_| waited > PATIENCE)
                .into_iter()
                .for_each(|probe| self.post(peer, probe));
            false
        });
        let answer = answer.expect("the wait ends with an answer");
        if answer.kind == REFUSAL {
            bail!(
                Cluster,
                "rank {rank} is in {text}, which cannot end: rank {peer} {}",
                answer.text
            );
        }
        if !header.agrees_with(&answer.header) {
            let mut both = [(rank, &header, &text), (peer, &answer.header, &answer.text)];
            both.sort_by_key(|own| own.0);
            return Err(objection(&both));
        }
        self.headers[peer + 1] = answer.header;
        Ok(())
    }

    /// Those that have not yet seen the present round end wait for this rank, as it does for them.
    pub(super) fn refuse_earlier_pairs(&mut self, activity: fmt::Arguments<'_>) {
        let rounds = self.rounds;
        self.collect();
        self.refuse(|note| note.rounds <= rounds, format_args!("is in {activity}"));
    }

    fn refuse(&mut self, is_refused: impl Fn(&Note) -> bool, reason: fmt::Arguments<'_>) {
        while let Some(note) = self.mailbox.take(&is_refused) {
            self.post(
                note.sender as usize,
                Note { kind: REFUSAL, text: Text::of(reason), ..Note::zeroed() },
            );
        }
    }

    fn post(&mut self, peer: usize, note: Note) {
        let sender = self.communicator.rank as u64;
        self.mailbox
            .outgoing
            .push((Box::new(Note { sender, rounds: self.rounds, ..note }), Vec::new()));
        let (note, requests) = self.mailbox.outgoing.last_mut().expect("it has just been pushed");
        let message = Message { peer, first: (&raw mut **note).cast(), bytes: size_of::<Note>() };
        // SAFETY: the mailbox keeps the note until its request is done, and the link is not dropped before that.
        unsafe { self.communicator.start_send(message, NOTE_TAG, requests) };
    }

    /// Files the notes that have come. Returns the probes of ranks that wait for this one.
    fn collect(&mut self) -> Vec<Note> {
        let mut probes = Vec::new();
        self.mailbox.has_sent_all(&self.communicator);
        while let Some(note) = self.communicator.try_receive::<Note>(NOTE_TAG) {
            if note.kind != PROBE {
                self.mailbox.unanswered.push_back(note);
            } else if self.mailbox.unanswered.iter().any(|earlier| earlier.sender == note.sender) {
                probes.push(note);
            }
        }
        probes
    }
}
