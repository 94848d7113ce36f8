//! The writing side. It never blocks on the collector: what does not fit is dropped and counted.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use rustix::net::{self, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags};
use rustix::thread::Timespec;

use super::mapping::{Mapping, claim_ahead};
use super::segment::{BODY_WORDS, CHUNKS, CLOSED, Chunk, MARK, RESERVED_CHUNKS, Segment};
use super::{Bell, EVENTS, SOCKET, TOTALS, segment, socket_in};
use crate::sync::{AtomicU64, Mutex, yield_now};
use crate::totals::{self, Header, Totals};
use crate::{Clock, Event};

/// Waking the collector is a system call, so it is done once in this many chunks.
const CHUNKS_PER_RING: u64 = 32;
const BACKLOG_CHUNKS: usize = CHUNKS / 4;
const NEARLY_ALL_CHUNKS: usize = 3 * CHUNKS / 4;
const LINES_AHEAD: usize = 12;

/// One process's connection to the collector. It lasts as long as the process.
pub struct Sender {
    link: &'static Link,
    journal: Mutex<Stream>,
    directory: PathBuf,
}

struct Link {
    segment: Segment,
    bell: Bell,
}

impl Sender {
    pub fn connect(directory: &Path) -> io::Result<Self> {
        let bell = Bell::open(directory)?;
        let memory = hand_over(directory, EVENTS, segment::WORDS);
        let segment = Segment(memory.inspect_err(|_| bell.count_unattached())?);
        bell.ring();
        let link = Box::leak(Box::new(Link { segment, bell }));
        Ok(Self {
            link,
            journal: Mutex::new(Stream::new(link, Stream::JOURNAL)),
            directory: directory.into(),
        })
    }

    /// New totals that the collector reads too.
    pub fn share_totals(&self) -> io::Result<Totals<'static>> {
        let memory = hand_over(&self.directory, TOTALS, totals::WORDS)?;
        let totals = Totals(Box::leak(Box::new(memory)));
        totals
            .header(Header::UsesCounterClock)
            .store((self.clock() == Clock::Counter).into(), Relaxed);
        totals.header(Header::WantsTrace).store(self.link.bell.wants_trace().into(), Relaxed);
        Ok(totals)
    }

    pub fn clock(&self) -> Clock {
        self.link.bell.clock()
    }

    pub fn is_sampled_from_outside(&self) -> bool {
        self.link.bell.will_sample()
    }

    /// A stream for the calling thread.
    pub fn stream(&self) -> Stream {
        Stream::new(self.link, rustix::thread::gettid().as_raw_nonzero().get() as u64)
    }

    /// Sends an event that is read after everything that any thread sent before this call, and
    /// before everything sent after it. Returns false if it was dropped.
    pub fn send_ordered(&self, event: Event) -> bool {
        let mut journal = self.journal.lock().unwrap_or_else(PoisonError::into_inner);
        let epoch = journal.epoch.load(Relaxed);
        let sent = journal.write(epoch.wrapping_add(1), event);
        journal.epoch.store(epoch.wrapping_add(2), Release);
        sent
    }
}

fn hand_over(directory: &Path, content: u8, words: usize) -> io::Result<Mapping> {
    let (mapping, memory) = Mapping::create(words)?;
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(net::AddressFamily::UNIX, net::SocketType::STREAM, flags, None)?;
    socket_in(directory, SOCKET, |path| {
        Ok(net::connect(&socket, &net::SocketAddrUnix::new(path)?)?)
    })?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    let descriptors = [memory.as_fd()];
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    net::sendmsg(&socket, &[IoSlice::new(&[content])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(mapping)
}

/// One thread's events, in order. Each is visible to the collector as soon as it is sent.
pub struct Stream {
    link: &'static Link,
    epoch: &'static AtomicU64,
    thread: u64,
    chunk: Option<Chunk<'static>>,
    used: usize,
    mark: u64,
}

impl Stream {
    const JOURNAL: u64 = 0;

    fn new(link: &'static Link, thread: u64) -> Self {
        Self { link, epoch: link.segment.epoch(), thread, chunk: None, used: BODY_WORDS, mark: 0 }
    }

    #[inline(always)]
    pub fn send(&mut self, event: Event) {
        self.write(self.epoch.load(Relaxed), event);
    }

    #[inline(always)]
    fn write(&mut self, mark: u64, event: Event) -> bool {
        let words = event.words();
        if (self.used + words > BODY_WORDS || mark != self.mark) && !self.prepare(mark, words) {
            return false;
        }
        let Some(chunk) = self.chunk else { return false };
        claim_ahead(&chunk.body()[self.used], LINES_AHEAD);
        let mut slots = chunk.body()[self.used..self.used + words].iter();
        event.encode(|word| {
            if let Some(slot) = slots.next() {
                slot.store(word, Relaxed);
            }
        });
        self.used += words;
        chunk.length().store(self.used as u64, Release);
        true
    }

    /// Writes `mark` where an event of `words` fits behind it.
    #[cold]
    fn prepare(&mut self, mark: u64, words: usize) -> bool {
        if self.used + 1 + words > BODY_WORDS {
            self.close_chunk();
            if words < BODY_WORDS {
                self.open_chunk();
            }
        }
        let Some(chunk) = self.chunk else {
            self.link.segment.dropped(self.thread == Self::JOURNAL).fetch_add(1, Relaxed);
            return false;
        };
        chunk.body()[self.used].store(mark << 8 | u64::from(MARK), Relaxed);
        self.used += 1;
        self.mark = mark;
        true
    }

    fn open_chunk(&mut self) {
        let segment = &self.link.segment;
        let limit = if self.thread == Self::JOURNAL { CHUNKS } else { CHUNKS - RESERVED_CHUNKS };
        let Some(index) = segment.take(limit) else { return };
        let chunk = segment.chunk(index);
        (0..=LINES_AHEAD).for_each(|lines| claim_ahead(chunk.length(), lines));
        let serial = segment.serial().fetch_add(1, AcqRel).wrapping_add(1);
        chunk.thread().store(self.thread, Relaxed);
        chunk.serial().store(serial, Release);
        (self.chunk, self.used) = (Some(chunk), 0);
        if serial.is_multiple_of(CHUNKS_PER_RING) {
            self.link.bell.ring();
        }
        // With more busy threads than cores, a fair share may be too little for the collector.
        // Offering it the core does not wait for it, and costs nothing if it is not runnable. Linux
        // may keep the core within the program's session, so near the limit it is given up for a moment.
        match index {
            ..BACKLOG_CHUNKS => {}
            BACKLOG_CHUNKS..NEARLY_ALL_CHUNKS => yield_now(),
            _ => _ = rustix::thread::nanosleep(&Timespec { tv_sec: 0, tv_nsec: 20_000 }),
        }
    }

    fn close_chunk(&mut self) {
        if let Some(chunk) = self.chunk.take() {
            chunk.length().store(self.used as u64 | CLOSED, Release);
        }
        self.used = BODY_WORDS;
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.close_chunk();
    }
}
