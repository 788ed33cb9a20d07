//! `shmtool top`

mod draw;
mod view;

use std::{
    io::IsTerminal,
    sync::mpsc,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use board::Board;
use cli::Cluster;
use model::Snapshot;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use view::View;

const REFRESH: Duration = Duration::from_secs(1);
const KEY_WAIT: Duration = Duration::from_millis(100);
/// A snapshot older than this is no longer shown.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Arguments {
    /// The filter to start with
    #[arg(short = 'R', value_name = "RESREQ", allow_hyphen_values = true, default_value = "")]
    requirement: String,
}

pub fn run(cluster: &Cluster, arguments: Arguments) -> Result<()> {
    ensure!(std::io::stdout().is_terminal(), "top needs a terminal; for a pipe use `shmtool hosts`");
    let mut view = View::new(cluster, cluster.snapshot()?, arguments.requirement);
    let (snapshots, mut terminal) = (snapshots(cluster.clone()), ratatui::try_init()?);
    let mut watch = || -> Result<()> {
        let (mut answered, mut has_changed) = (Instant::now(), true);
        loop {
            if has_changed {
                terminal.draw(|frame| draw::frame(frame, &view))?;
            }
            has_changed = event::poll(KEY_WAIT)?;
            if has_changed
                && let Event::Key(key @ KeyEvent { kind: KeyEventKind::Press, .. }) = event::read()?
                && !press(&mut view, key)
            {
                return Ok(());
            }
            let silence =
                || (answered.elapsed() > PATIENCE).then(|| (Err(anyhow!("the master does not answer")), None));
            if let Some((snapshot, board)) = snapshots.try_recv().ok().or_else(silence) {
                view.board = board;
                view.show(snapshot);
                (answered, has_changed) = (Instant::now(), true);
            }
        }
    };
    let outcome = watch();
    ratatui::restore();
    outcome
}

/// Takes them on a thread of their own, so that a silent master cannot freeze the screen.
fn snapshots(cluster: Cluster) -> mpsc::Receiver<(Result<Snapshot>, Option<Board>)> {
    let (sender, receiver) = mpsc::sync_channel(0);
    std::thread::spawn(move || {
        let board = || cluster.names.connect(cli::SCHEDULER_SOCKET).and_then(|_| board::read(&cluster.names).ok()?);
        while sender.send((cluster.snapshot(), board().map(|(board, _)| board))).is_ok() {
            std::thread::sleep(REFRESH);
        }
    });
    receiver
}

/// Acts on a key, and says whether to go on.
fn press(view: &mut View, key: KeyEvent) -> bool {
    match (key.code, view.is_typing) {
        (KeyCode::Char('c'), _) if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
        (KeyCode::Char('q'), false) => return false,
        (KeyCode::Char('/'), false) => view.is_typing = true,
        (KeyCode::Char('r'), false) => view.is_reversed ^= true,
        (KeyCode::Char(typed), true) => view.filter.push(typed),
        (KeyCode::Backspace, true) => _ = view.filter.pop(),
        (KeyCode::Enter, _) => view.is_typing = false,
        (KeyCode::Esc, _) => (view.is_typing, view.filter) = (false, String::new()),
        (KeyCode::Left, _) => view.step_column(-1),
        (KeyCode::Right, _) => view.step_column(1),
        (KeyCode::Up, _) => view.scroll = view.scroll.saturating_sub(1),
        (KeyCode::Down, _) => view.scroll += 1,
        (KeyCode::PageUp, _) => view.scroll = view.scroll.saturating_sub(20),
        (KeyCode::PageDown, _) => view.scroll += 20,
        (KeyCode::Home, _) => view.scroll = 0,
        _ => {}
    }
    view.select();
    true
}
