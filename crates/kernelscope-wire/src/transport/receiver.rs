//! The reading side. It trusts nothing in a segment: the program can write anywhere in it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};

use super::mapping::Mapping;
use super::segment::{BODY_WORDS, CLOSED, MARK, Segment};
use super::{Bell, SOCKET, TOTALS, segment, socket_in};
use crate::sync::AtomicU64;
use crate::totals::{self, Totals};
use crate::{Clock, Event};

/// Most events are no longer than this, and copying a fixed length is the faster way.
const SHORT_BODY: usize = 6;

/// Where the processes of a run announce themselves.
pub struct Listener {
    socket: UnixListener,
    bell: Arc<Bell>,
    /// Connected, but their segment has not arrived yet.
    arriving: Vec<UnixStream>,
}

impl Listener {
    /// Listens in `directory`, which only this user may be able to enter.
    pub fn bind(directory: &Path, clock: Clock) -> io::Result<Self> {
        let bell = Arc::new(Bell::create(directory, clock)?);
        let socket = socket_in(directory, SOCKET, |path| UnixListener::bind(path))?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, bell, arriving: Vec::new() })
    }

    pub fn bell(&self) -> Arc<Bell> {
        Arc::clone(&self.bell)
    }

    /// What has arrived since the last call, each with its process's pid. It never waits.
    pub fn accept(&mut self) -> Vec<(u32, Arrival)> {
        let mut arrived = Vec::new();
        let fresh = std::iter::from_fn(|| self.socket.accept().ok()).map(|(stream, _)| stream);
        for connection in std::mem::take(&mut self.arriving).into_iter().chain(fresh) {
            match receive(&connection) {
                Ok(arrival) => arrived.push(arrival),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.arriving.push(connection);
                }
                Err(_) => self.bell.count_unattached(),
            }
        }
        arrived
    }
}

pub enum Arrival {
    Events(Receiver),
    /// They come after their process's events.
    Totals(SharedTotals),
}

pub struct SharedTotals(Mapping);

impl SharedTotals {
    pub fn view(&self) -> Totals<'_> {
        Totals(&self.0)
    }
}

fn receive(connection: &UnixStream) -> io::Result<(u32, Arrival)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    let mut content = [0];
    net::recvmsg(connection, &mut [IoSliceMut::new(&mut content)], &mut control, flags)?;
    let memory = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let memory = memory.ok_or(io::ErrorKind::InvalidData)?;
    let arrival = if content == [TOTALS] {
        Arrival::Totals(SharedTotals(Mapping::received(memory, totals::WORDS)?))
    } else {
        let segment = Segment(Mapping::received(memory, segment::WORDS)?);
        Arrival::Events(Receiver { segment, cursors: Vec::new(), unreadable: 0 })
    };
    Ok((net::sockopt::socket_peercred(connection)?.pid.as_raw_nonzero().get() as u32, arrival))
}

/// Events that never reached the collector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    pub events: u64,
    /// Whether a definition, an allocation or a free may be among them.
    pub from_journal: bool,
}

/// One process's events.
pub struct Receiver {
    segment: Segment,
    /// How far each chunk has been read.
    cursors: Vec<Cursor>,
    unreadable: u64,
}

#[derive(Clone, Copy, Default)]
struct Cursor {
    position: usize,
    mark: u64,
}

/// The unread part of a chunk, in the order of reading.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Unread {
    mark: u64,
    serial: u64,
    index: usize,
    length: usize,
    closed: bool,
}

impl Receiver {
    /// How many times over its process has written as much as there is room for.
    pub fn turnover(&self) -> f64 {
        self.segment.serial().load(Relaxed) as f64 / segment::CHUNKS as f64
    }

    pub fn losses(&self) -> Losses {
        let from_journal = self.segment.dropped(true).load(Relaxed).saturating_add(self.unreadable);
        let events = self.segment.dropped(false).load(Relaxed).saturating_add(from_journal);
        Losses { events, from_journal: from_journal > 0 }
    }

    /// Hands `handle` each new event and the id of its thread, causes before effects.
    /// Returns whether there was any.
    pub fn drain(&mut self, mut handle: impl FnMut(u32, Event)) -> bool {
        // Read before the chunks: whatever led up to this epoch is then visible in them.
        let last_mark = self.segment.epoch().load(Acquire);
        let mut unread = self.unread();
        let mut found = false;
        let mut body = [0; BODY_WORDS];
        while let Some(Reverse(mut next)) = unread.pop()
            && next.mark <= last_mark
        {
            let rival = unread.peek().map_or((u64::MAX, 0), |rival| (rival.0.mark, rival.0.serial));
            let chunk = self.segment.chunk(next.index);
            let thread = chunk.thread().load(Relaxed) as u32;
            let mut rest = &chunk.body()[self.cursors[next.index].position..next.length];
            while let Some(header) = rest.split_off_first().map(|word| word.load(Relaxed)) {
                if header as u8 == MARK {
                    next.mark = header >> 8;
                    if next.mark > last_mark || (next.mark, next.serial) > rival {
                        break;
                    }
                    continue;
                }
                let words = Event::body_words(header);
                match rest.first_chunk::<SHORT_BODY>().filter(|_| words <= SHORT_BODY) {
                    Some(shared) => copy(shared, &mut body),
                    None => copy(&rest[..words.min(rest.len())], &mut body),
                }
                let decoded = rest.split_off(..words).and_then(
                    #[inline(always)]
                    |_| {
                        Event::decode(
                            header,
                            &body[..words],
                            #[inline(always)]
                            |event| handle(thread, event),
                        )
                    },
                );
                if decoded.is_none() {
                    (self.unreadable, rest) = (self.unreadable + 1, &[]);
                }
                found = true;
            }
            self.cursors[next.index] =
                Cursor { position: next.length - rest.len(), mark: next.mark };
            if !rest.is_empty() {
                unread.push(Reverse(next));
            } else if next.closed {
                self.cursors[next.index] = Cursor::default();
                self.segment.give_back(next.index);
            }
        }
        found
    }

    fn unread(&mut self) -> BinaryHeap<Reverse<Unread>> {
        // A chunk taken after this moment may follow one that grows while we look.
        let last_serial = self.segment.serial().load(Acquire);
        let mut unread = BinaryHeap::new();
        for index in self.segment.taken() {
            if index >= self.cursors.len() {
                self.cursors.resize(index + 1, Cursor::default());
            }
            let Cursor { position, mark } = self.cursors[index];
            let chunk = self.segment.chunk(index);
            let serial = chunk.serial().load(Acquire);
            let length = chunk.length().load(Acquire);
            let closed = length & CLOSED != 0;
            let length = ((length & !CLOSED) as usize).clamp(position, BODY_WORDS);
            if (1..=last_serial).contains(&serial) && (closed || length > position) {
                unread.push(Reverse(Unread { mark, serial, index, length, closed }));
            }
        }
        unread
    }
}

/// Events are decoded from a copy, which the program cannot change meanwhile.
#[inline(always)]
fn copy(shared: &[AtomicU64], own: &mut [u64]) {
    own.iter_mut().zip(shared).for_each(|(own, shared)| *own = shared.load(Relaxed));
}
