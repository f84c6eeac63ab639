//! What a command is waiting for, on standard error.

use std::{
    io::{IsTerminal, Write, stderr},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use hawser_controller::inspect::{Progress, printable};
use tokio::task::JoinHandle;

const FRAMES: [char; 4] = ['|', '/', '-', '\\'];
const FRAME: Duration = Duration::from_millis(200);
/// Where there is no terminal, a line this often at most.
const LINE: Duration = Duration::from_secs(10);
const ERASE: &str = "\r\x1b[K";

/// Quick work shows nothing.
pub(super) struct Spinner {
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

struct State {
    text: String,
    began: Instant,
    last_line: Instant,
    is_drawn: bool,
}

impl Spinner {
    pub(super) fn start() -> Self {
        let now = Instant::now();
        let state =
            Arc::new(Mutex::new(State { text: String::new(), began: now, last_line: now, is_drawn: false }));
        let shared = Arc::clone(&state);
        let task = tokio::spawn(async move {
            for frame in FRAMES.into_iter().cycle() {
                tokio::time::sleep(FRAME).await;
                with(&shared, |state| state.draw(frame));
            }
        });
        Self { state, task }
    }

    pub(super) fn show(&self, text: &str) {
        self.listener()(text);
    }

    pub(super) fn listener(&self) -> Progress {
        let state = Arc::clone(&self.state);
        Arc::new(move |text| with(&state, |state| state.text = printable(text)))
    }

    /// Until the next text.
    pub(super) fn clear(&self) {
        with(&self.state, |state| {
            state.text.clear();
            if std::mem::take(&mut state.is_drawn) {
                _ = write!(stderr(), "{ERASE}");
            }
        });
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.task.abort();
        self.clear();
    }
}

fn with(state: &Mutex<State>, act: impl FnOnce(&mut State)) {
    act(&mut state.lock().unwrap_or_else(PoisonError::into_inner));
}

impl State {
    fn draw(&mut self, frame: char) {
        if self.text.is_empty() {
            return;
        }
        let line = format!("[{} s] {}", self.began.elapsed().as_secs(), self.text);
        if stderr().is_terminal() {
            // A line that wraps cannot be erased.
            let width =
                terminal_size::terminal_size_of(stderr()).map_or(80, |(width, _)| usize::from(width.0));
            _ = write!(
                stderr(),
                "{ERASE}{frame} {}",
                String::from_iter(line.chars().take(width.saturating_sub(3)))
            );
            self.is_drawn = true;
        } else if self.last_line.elapsed() >= LINE {
            _ = writeln!(stderr(), "{line}");
            self.last_line = Instant::now();
        }
    }
}
