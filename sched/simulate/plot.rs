//! Replays side by side, as a picture.

use std::path::Path;

use anyhow::Result;
use formats::job_log::LoggedJob;
use itertools::Itertools;
use plotters::prelude::*;

use super::{
    Run,
    map::{Area, Sheet},
};

const STRETCHES: usize = 160;
const PANEL: (u32, u32) = (1100, 260);
const LEGEND_LINE: u32 = 22;
/// Okabe and Ito's, which most eyes can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    BLACK,
];

fn colour(run: usize) -> RGBColor {
    COLOURS[run % COLOURS.len()]
}

/// The largest unit of which there are at least two in so many seconds.
fn unit_for(seconds: f64) -> (f64, &'static str) {
    [(86_400.0, "days"), (3600.0, "hours"), (60.0, "minutes")]
        .into_iter()
        .find(|(unit, _)| seconds >= 2.0 * unit)
        .unwrap_or((1.0, "seconds"))
}

pub fn draw(path: &Path, runs: &[Run], jobs: &[LoggedJob]) -> Result<()> {
    let (mut svg, legend_height) = (String::new(), LEGEND_LINE * (runs.len() as u32 + 1));
    let network = runs.iter().find_map(|run| run.replay.network.as_ref());
    let sheet = network.map(|network| Sheet::new(network.topology, PANEL.0));
    let maps_height = sheet.as_ref().map_or(0, |sheet| sheet.height() * runs.len() as u32);
    let page =
        SVGBackend::with_string(&mut svg, (PANEL.0, legend_height + 3 * PANEL.1 + maps_height)).into_drawing_area();
    page.fill(&WHITE)?;
    let (legend, rest) = page.split_vertically(legend_height);
    let (charts, maps) = rest.split_vertically(3 * PANEL.1);
    for (sheet, network) in sheet.iter().zip(network) {
        maps.split_evenly((runs.len(), 1))
            .iter()
            .zip(runs)
            .try_for_each(|(area, run)| sheet.draw(area, run, jobs, network))?;
    }
    for (place, Run { label, .. }) in runs.iter().enumerate() {
        let top = 12 + place as i32 * LEGEND_LINE as i32;
        legend.draw(&Rectangle::new([(80, top), (104, top + 12)], colour(place).filled()))?;
        legend.draw(&Text::new(label.as_str(), (112, top), ("sans-serif", 18)))?;
    }
    let ends =
        runs.iter().flat_map(|run| &run.replay.placed).map(|placed| placed.start + u64::from(jobs[placed.job].seconds));
    let (panels, last) = (charts.split_evenly((3, 1)), ends.max().unwrap_or(1) as f64);
    let series = runs.iter().map(|run| run.replay.series(jobs, STRETCHES, last / STRETCHES as f64)).collect_vec();
    for (which, title, scale) in [(0, "utilisation, %", 100.0), (1, "jobs waiting", 1.0)] {
        let lines = series
            .iter()
            .map(|series| series.over_time.iter().map(|means| means[which] * scale).collect())
            .collect_vec();
        over_time(&panels[which], title, &lines, last)?;
    }
    by_size(&panels[2], &series.into_iter().map(|series| series.wait_by_size).collect_vec())?;
    page.present()?;
    drop((page, legend, rest, charts, maps, panels));
    Ok(std::fs::write(path, svg)?)
}

fn over_time(area: &Area, title: &str, lines: &[Vec<f64>], seconds: f64) -> Result<()> {
    let ((unit, name), highest) = (unit_for(seconds), lines.iter().flatten().copied().fold(1.0, f64::max));
    let mut chart = ChartBuilder::on(area)
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(68)
        .build_cartesian_2d(0.0..seconds / unit, 0.0..highest * 1.03)?;
    let plain = |value: &f64| ((value * 1e6).round() / 1e6).to_string();
    chart
        .configure_mesh()
        .max_light_lines(0)
        .y_labels(6)
        .x_desc(name)
        .y_desc(title)
        .x_label_formatter(&plain)
        .y_label_formatter(&plain)
        .label_style(("sans-serif", 16))
        .draw()?;
    for (place, line) in lines.iter().enumerate() {
        let points = line
            .iter()
            .enumerate()
            .map(|(stretch, mean)| ((stretch as f64 + 0.5) * seconds / unit / STRETCHES as f64, *mean));
        chart.draw_series(LineSeries::new(points, colour(place).mix(0.85).stroke_width(2)))?;
    }
    Ok(())
}

fn by_size(area: &Area, waits: &[Vec<Option<f64>>]) -> Result<()> {
    let (sizes, highest) = (
        waits.iter().map(Vec::len).max().unwrap_or(0).max(1),
        waits.iter().flatten().flatten().copied().fold(1.0, f64::max),
    );
    let ((unit, name), width) = (unit_for(highest), 0.8 / waits.len() as f64);
    let mut chart = ChartBuilder::on(area)
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(68)
        .build_cartesian_2d(-0.5..sizes as f64 - 0.5, 0.0..highest * 1.03 / unit)?;
    let size = |place: &f64| if place.fract() == 0.0 { place.exp2().to_string() } else { String::new() };
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0)
        .disable_x_mesh()
        .x_labels(sizes + 1)
        .y_labels(6)
        .x_label_formatter(&size)
        .label_style(("sans-serif", 16));
    mesh.x_desc("jobs of up to so many slots").y_desc(format!("mean wait, {name}")).draw()?;
    for (place, waits) in waits.iter().enumerate() {
        let bar = |(size, wait): (usize, &Option<f64>)| {
            let left = size as f64 - 0.4 + place as f64 * width;
            Some(Rectangle::new([(left, 0.0), (left + width, (*wait)? / unit)], colour(place).filled()))
        };
        chart.draw_series(waits.iter().enumerate().filter_map(bar))?;
    }
    Ok(())
}
