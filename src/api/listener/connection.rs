//! One connection, and the note that it keeps of what it is doing.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;

use crate::api::App;

/// The most that a request's line and headers may take.
const MAX_HEAD: usize = 128 << 10;
const LINGER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Waiting for the rest of a request's head, or for the first request.
    Head,
    Busy,
    Idle,
}

#[derive(Default)]
pub struct Activity {
    phase: AtomicU8,
    moved: AtomicBool,
}

impl Activity {
    fn enter(&self, phase: Phase) {
        self.phase.store(phase as u8, Relaxed);
        self.moved.store(true, Relaxed);
    }

    fn phase(&self) -> Phase {
        [Phase::Head, Phase::Busy, Phase::Idle][usize::from(self.phase.load(Relaxed))]
    }

    /// The phase, and whether the connection got anywhere since the last look.
    pub fn observe(&self) -> (Phase, bool) {
        (self.phase(), self.moved.swap(false, Relaxed))
    }
}

pub async fn serve(
    socket: TcpStream,
    activity: Arc<Activity>,
    app: Arc<App>,
    router: Arc<axum::Router>,
) {
    // A socket that refuses this is broken, and the first read says so.
    let _ = socket.set_nodelay(true);
    activity.enter(Phase::Head);
    let mut watched = Watched { socket, activity: &activity };
    let (activity, app, router) = (&*activity, &*app, &*router);
    let service = service_fn(|request| async move {
        activity.enter(Phase::Busy);
        let response = app.answer(router, request).await;
        activity.enter(Phase::Idle);
        Ok::<_, Infallible>(response)
    });
    let mut builder = http1::Builder::new();
    builder.max_buf_size(MAX_HEAD).half_close(true).header_read_timeout(None).writev(false);
    // What a peer does wrong is its own affair, and hyper has answered it where it could.
    let _ = builder.serve_connection(TokioIo::new(&mut watched), service).await;

    // Closing on unread bytes would reset the connection before the sender has read our refusal.
    let _ = watched.socket.shutdown().await;
    let mut sink = tokio::io::sink();
    let _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut watched.socket, &mut sink)).await;
}

struct Watched<'a> {
    socket: TcpStream,
    activity: &'a Activity,
}

impl Watched<'_> {
    fn wrote(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.activity.moved.store(true, Relaxed);
        }
        written
    }
}

impl AsyncRead for Watched<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.socket).poll_read(cx, buffer))?;
        if self.activity.phase() == Phase::Idle {
            self.activity.enter(Phase::Head);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Watched<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.wrote(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
