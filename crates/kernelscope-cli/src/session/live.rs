//! The profile so far, for those who watch a run. They get copies, and so never hold it up.

use std::io;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use kernelscope_core::{Profile, Report};
use kernelscope_wire::transport::socket_in;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use tiny_http::{Header, Request, Response, Server};

use crate::formats::prometheus::Exposition;

/// In the run's private directory. Whoever connects gets the profile.
pub const SOCKET: &str = "live";
const LONGEST_WRITE: Duration = Duration::from_secs(10);
const SCRAPES_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct Live {
    latest: Mutex<Arc<Profile>>,
    is_watched: AtomicBool,
}

impl Live {
    pub fn set(&self, profile: Arc<Profile>) {
        let _earlier = std::mem::replace(
            &mut *self.latest.lock().unwrap_or_else(PoisonError::into_inner),
            profile,
        );
    }

    fn get(&self) -> Arc<Profile> {
        self.is_watched.store(true, Relaxed);
        Arc::clone(&self.latest.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Whether anyone has asked since the last call.
    pub fn was_asked_for(&self) -> bool {
        self.is_watched.swap(false, Relaxed)
    }

    pub fn serve_top(self: Arc<Self>, directory: &Path) -> io::Result<()> {
        let listener = socket_in(directory, SOCKET, |path| UnixListener::bind(path))?;
        let serve = move || {
            for viewer in listener.incoming().map_while(Result::ok) {
                let _ = viewer
                    .set_write_timeout(Some(LONGEST_WRITE))
                    .and_then(|()| self.get().write(&viewer));
            }
        };
        thread::Builder::new().spawn(serve).map(drop)
    }

    pub fn serve_metrics(self: Arc<Self>, listener: TcpListener) -> io::Result<()> {
        // Its connections inherit this, so a scraper that stops reading is let go.
        set_socket_timeout(&listener, Timeout::Send, Some(LONGEST_WRITE))?;
        let server = Server::from_listener(listener, None).map_err(io::Error::other)?;
        let shared = Arc::new((self, server, Mutex::<Scraped>::default()));
        for shared in std::iter::repeat_n(shared, SCRAPES_AT_ONCE) {
            thread::Builder::new().spawn(move || {
                let (live, server, scraped) = &*shared;
                server.incoming_requests().for_each(|request| _ = answer(request, live, scraped));
            })?;
        }
        Ok(())
    }
}

/// The text is made once for each snapshot, however often it is asked for.
#[derive(Default)]
struct Scraped {
    exposition: Exposition,
    of: Arc<Profile>,
    text: Arc<[u8]>,
}

fn answer(request: Request, live: &Live, scraped: &Mutex<Scraped>) -> io::Result<()> {
    if request.url().split('?').next() != Some("/metrics") {
        return request.respond(
            Response::from_string("The metrics are at /metrics.\n").with_status_code(404),
        );
    }
    let text = {
        let (mut scraped, profile) =
            (scraped.lock().unwrap_or_else(PoisonError::into_inner), live.get());
        if !Arc::ptr_eq(&scraped.of, &profile) {
            let text = scraped
                .exposition
                .render(&Report::new(Arc::clone(&profile)))
                .map_err(io::Error::other)?;
            (scraped.text, scraped.of) = (text.into_bytes().into(), profile);
        }
        Arc::clone(&scraped.text)
    };
    let kind = Header::from_bytes("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        .expect("it is ASCII");
    request.respond(Response::new(200.into(), vec![kind], &*text, Some(text.len()), None))
}
