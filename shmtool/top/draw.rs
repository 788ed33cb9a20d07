//! One frame of `top`: a summary, the heat map, the list, and the filter.

use cli::{plural, printable};
use itertools::Itertools;
use model::{Better, HostIndex, HostSet, ResourceId, Units, Value, builtin::*};
use ratatui::{
    Frame,
    layout::{Constraint::*, Layout, Rect},
    style::{Color, Style, Stylize},
    text::{Line, Span},
    widgets::{Block, Row, Table},
};

use super::view::View;

/// From idle to busy, in the 256 colours that every terminal has. They also grow lighter, for eyes that mix hues up.
const HEAT: [u8; 10] = [17, 18, 25, 31, 37, 72, 107, 143, 185, 227];
const UNAVAILABLE: Color = Color::Indexed(196);
const UNKNOWN: Color = Color::Indexed(244);
const FILTERED_OUT: Color = Color::Indexed(235);

pub fn frame(frame: &mut Frame, view: &View) {
    if let Some(outage) = &view.outage {
        return frame
            .render_widget(Line::from(format!("{}  (trying again; q quits)", printable(outage))).red(), frame.area());
    }
    let (area, hosts) = (frame.area(), view.snapshot.host_count());
    let grid = Grid::fitting(hosts, area.width.saturating_sub(2).into(), area.height as usize * 11 / 20);
    let [summary, map, list, filter] =
        Layout::vertical([Length(1), Length(grid.lines(hosts) + 2), Fill(1), Length(1)]).areas(area);
    frame.render_widget(summary_line(view), summary);
    heat_map(frame, view, grid, map);
    host_list(frame, view, list);
    frame.render_widget(filter_line(view), filter);
}

fn summary_line(view: &View) -> Line<'static> {
    let statuses = cli::statuses(&view.snapshot).counts();
    let statuses = statuses.into_iter().sorted_by_key(|&(status, count)| (usize::MAX - count, status));
    let statuses = statuses.map(|(status, count)| format!("{count} {}", printable(status))).join(", ");
    let counts = format!("  {}: {statuses}.  {} listed.", plural(view.snapshot.host_count(), "host"), view.hosts.len());
    let jobs = view.board.as_ref().map(|board::Board { hosts, jobs, totals, .. }| {
        let (used, slots) = hosts.iter().fold((0, 0), |(used, slots), host| {
            (used + host.taken.running + host.taken.suspended, slots + u64::from(host.slots))
        });
        format!(
            "  {used}/{slots} slots, {} running, {} pending, cycle {:.1} ms.",
            jobs.running,
            jobs.pending,
            totals.last_cycle_seconds * 1e3
        )
    });
    Line::from_iter([view.cluster.names.cluster().to_string().bold(), counts.into(), jobs.unwrap_or_default().into()])
}

fn filter_line(view: &View) -> Line<'static> {
    let help = if view.is_typing {
        "Enter keeps it, Esc clears it"
    } else {
        "/ filter   ←→ column   r reverse   ↑↓ scroll   q quit"
    };
    let note = view.filter_fault.as_ref().map_or(help.dark_gray(), |fault| printable(fault).into_owned().red());
    let label = if view.is_typing || !view.filter.is_empty() { "filter: " } else { "" };
    let caret = if view.is_typing {
        "▏  "
    } else if view.filter.is_empty() {
        ""
    } else {
        "   "
    };
    Line::from_iter([label.bold(), printable(&view.filter).into_owned().into(), caret.into(), note])
}

/// How hosts map to the squares of the heat map, whose pixels are half a character each.
#[derive(Clone, Copy)]
struct Grid {
    hosts_per_square: usize,
    side: usize,
    columns: usize,
}

impl Grid {
    fn fitting(hosts: usize, width: usize, lines: usize) -> Self {
        let squares = |side: usize| ((width / side) * (2 * lines / side)).max(1);
        let side = [4, 2].into_iter().find(|&side| squares(side) >= 2 * hosts).unwrap_or(1);
        Grid { hosts_per_square: hosts.div_ceil(squares(side)).max(1), side, columns: (width / side).max(1) }
    }

    fn lines(self, hosts: usize) -> u16 {
        (hosts.div_ceil(self.hosts_per_square).div_ceil(self.columns) * self.side).div_ceil(2) as u16
    }
}

fn heat_map(frame: &mut Frame, view: &View, grid: Grid, area: Rect) {
    let (snapshot, column) = (&view.snapshot, view.sort_column());
    let (values, resource) = (snapshot.cells(column), &snapshot.schema()[column]);
    let (least, most) = if column == UT {
        (0.0, 1.0)
    } else {
        values.iter().fold((f64::NAN, f64::NAN), |(least, most), &v| (v.min(least), v.max(most)))
    };
    let (idle, busy) = if resource.better == Better::Less { (least, most) } else { (most, least) };
    let mut listed = HostSet::empty(values.len());
    view.hosts.iter().for_each(|&host| listed.insert(host));
    let colour = |hosts: &[HostIndex]| {
        let shown = || hosts.iter().filter(|&&host| listed.contains(host));
        let known = shown().map(|host| values[host.index()]).filter(|value| !value.is_nan()).collect_vec();
        let heat = (known.iter().sum::<f64>() / known.len() as f64 - idle) / (busy - idle);
        match shown().next() {
            None => FILTERED_OUT,
            _ if shown().any(|&host| snapshot.value(host, STATUS).text() == Some("unavail")) => UNAVAILABLE,
            _ if known.is_empty() => UNKNOWN,
            _ => Color::Indexed(HEAT[((heat * HEAT.len() as f64) as usize).min(HEAT.len() - 1)]),
        }
    };
    let colours = snapshot.hosts().collect_vec().chunks(grid.hosts_per_square).map(colour).collect_vec();

    let scale = HEAT.map(|colour| "█".fg(Color::Indexed(colour)));
    let bound = |value: f64| Span::from(format!(" {} ", brief(column, &value.into())));
    let legend = [format!(" {}", resource.name).bold(), bound(idle)].into_iter().chain(scale).chain([
        bound(busy),
        " █".fg(UNAVAILABLE),
        " unavail ".into(),
    ]);
    let each = format!(" {} a square, by name ", plural(grid.hosts_per_square, "host"));
    let block = Block::bordered().title(Line::from_iter(legend)).title(Line::from(each).right_aligned());
    let inner = block.inner(area);
    frame.render_widget(block, area);
    for position in inner.positions() {
        let (x, y) = (usize::from(position.x - inner.x) / grid.side, 2 * usize::from(position.y - inner.y));
        let pixel = |y: usize| colours.get(y / grid.side * grid.columns + x).filter(|_| x < grid.columns).copied();
        if let Some(upper) = pixel(y) {
            frame.buffer_mut()[position].set_char('▀').set_fg(upper).set_bg(pixel(y + 1).unwrap_or(Color::Reset));
        }
    }
}

fn brief(resource: ResourceId, value: &Value) -> String {
    match value.number() {
        Some(share) if resource == UT => format!("{:.0}%", share * 100.0),
        Some(size) if Units::default().of(resource).is_some() && size >= 10_240.0 => format!("{:.0}G", size / 1024.0),
        Some(size) if Units::default().of(resource).is_some() => format!("{size:.0}M"),
        Some(number) if number.fract() != 0.0 => format!("{number:.2}"),
        _ => printable(&value.to_string()).into(),
    }
}

fn host_list(frame: &mut Frame, view: &View, area: Rect) {
    let (snapshot, sorted) = (&view.snapshot, view.sort_column());
    let visible = view.hosts.iter().skip(view.scroll).take(area.height.into());
    let name_width = visible.clone().map(|&host| snapshot.name(host).as_str().len()).fold(12, usize::max) as u16;
    // The columns slide left, so that the sorted one is always in sight.
    let fitting = usize::from(area.width.saturating_sub(name_width + 17) / 9).max(1);
    let first = (view.columns.iter().position(|&id| id == sorted).unwrap_or(0) + 1).saturating_sub(fitting);
    let columns = &view.columns[first..view.columns.len().min(first + fitting)];
    let right = |text: String| Line::from(text).right_aligned();
    let heading = |&id: &ResourceId| {
        right(snapshot.schema()[id].name.to_string()).style(if id == sorted {
            Style::new().bold().on_yellow().black()
        } else {
            Style::new()
        })
    };
    let header =
        Row::new(["HOST".into(), "STATUS".into(), right("AGE".into())].into_iter().chain(columns.iter().map(heading)));
    let row =
        |&host: &HostIndex| {
            let start = [snapshot.name(host).as_str().into(), brief(STATUS, &snapshot.value(host, STATUS)).into()];
            let age = snapshot.age(host).map_or("-".into(), |seconds| format!("{seconds:.0}s"));
            Row::new(start.into_iter().chain(
                [age].into_iter().chain(columns.iter().map(|&id| brief(id, &snapshot.value(host, id)))).map(right),
            ))
        };
    let widths = [name_width, 8, 6].into_iter().chain(columns.iter().map(|_| 8));
    frame.render_widget(Table::new(visible.map(row), widths).header(header.bold().underlined()), area);
}
