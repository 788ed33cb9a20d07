//! The machine at its busiest, plane by plane, with each job in a colour of its own.

use anyhow::Result;
use formats::job_log::LoggedJob;
use plotters::{coord::Shift, prelude::*};
use topology::{Cell, Machine, Topology};

use super::Run;

const MARGIN: u32 = 20;
const TITLE: u32 = 30;
const FREE: RGBColor = RGBColor(236, 236, 236);

pub type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// Where each place is drawn. A line is folded into rows.
pub struct Sheet {
    topology: Topology,
    /// The columns and rows of a plane, the planes side by side, and the pixels of a place.
    plane: (u32, u32),
    across: u32,
    pixels: u32,
}

impl Sheet {
    pub fn new(topology: Topology, width: u32) -> Self {
        let ([x, y, z], width) = (topology.sides, width - 2 * MARGIN);
        let plane =
            if x > 200 || topology.dimensions() == 1 { (x.min(64), (x * y).div_ceil(x.min(64))) } else { (x, y) };
        let pixels = (width / ((plane.0 + 1) * z)).clamp(4, 24);
        Sheet { topology, plane, across: (width / ((plane.0 + 1) * pixels)).max(1), pixels }
    }

    pub fn height(&self) -> u32 {
        TITLE + self.topology.sides[2].div_ceil(self.across) * (self.plane.1 + 1) * self.pixels + MARGIN / 2
    }

    fn square(&self, cell: Cell) -> [(i32, i32); 2] {
        let ((columns, rows), area) = (self.plane, self.topology.sides[0] * self.topology.sides[1]);
        let (within, plane) = (cell % area, cell / area);
        let left = MARGIN + (plane % self.across * (columns + 1) + within % columns) * self.pixels;
        let top = TITLE + (plane / self.across * (rows + 1) + within / columns) * self.pixels;
        [0, self.pixels - 1].map(|offset| ((left + offset) as i32, (top + offset) as i32))
    }

    pub fn draw(&self, area: &Area, run: &Run, jobs: &[LoggedJob], machine: &Machine) -> Result<()> {
        let ((time, running), io_nodes) = (run.replay.busiest_moment(jobs), machine.io_nodes());
        let dots = if io_nodes.is_empty() { "" } else { "; dots are I/O nodes" };
        let title = format!(
            "{}: {} after {:.1} hours, a panel for each z{dots}",
            run.label,
            self.topology,
            time as f64 / 3600.0
        );
        area.draw(&Text::new(title, (MARGIN as i32, 8), ("sans-serif", 17)))?;
        (0..self.topology.size()).try_for_each(|cell| area.draw(&Rectangle::new(self.square(cell), FREE.filled())))?;
        for (place, footprint) in running.filter_map(|placed| placed.footprint.as_ref()).enumerate() {
            // Steps of the golden angle keep each hue far from the last few.
            let colour = HSLColor((place as f64 * 0.381_966).fract(), 0.65, [0.42, 0.56, 0.7][place % 3]);
            footprint
                .cells
                .iter()
                .try_for_each(|&cell| area.draw(&Rectangle::new(self.square(cell), colour.filled())))?;
        }
        for [(left, top), (right, bottom)] in io_nodes.into_iter().map(|cell| self.square(cell)) {
            area.draw(&Circle::new(((left + right) / 2, (top + bottom) / 2), self.pixels.div_ceil(5), BLACK.filled()))?;
        }
        Ok(())
    }
}
