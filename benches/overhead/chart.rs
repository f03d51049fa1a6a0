//! Draws the servers' slowdowns: a bar for each median, and a line for its range.

use crate::plan::Setup;
use crate::rows::Row;
use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use std::path::Path;

const LINE_HEIGHT: u32 = 22;
const INK: RGBColor = RGBColor(36, 41, 47);

fn colour(setup: &str) -> RGBColor {
    match setup {
        "safe" => RGBColor(9, 105, 218),
        _ if setup.starts_with("strace") => RGBColor(175, 184, 193),
        _ => RGBColor(128, 190, 255),
    }
}

pub fn draw(rows: &[Row], path: &Path) -> Result<()> {
    let longest = rows.iter().map(|row| row.slowdown()[2]).fold(2.0, f64::max);
    let canvas = SVGBackend::new(path, (720, LINE_HEIGHT * rows.len() as u32 + 90)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let font = ("sans-serif", 16).into_font().color(&INK);
    let mut chart = ChartBuilder::on(&canvas)
        .margin(12)
        .margin_left(180)
        .x_label_area_size(44)
        .build_cartesian_2d(0.0..longest * 1.1, rows.len() as f64 - 0.3..-0.5)?;
    let mut mesh = chart.configure_mesh();
    mesh.disable_y_mesh().x_max_light_lines(0).bold_line_style(INK.mix(0.1)).label_style(font.clone());
    mesh.x_label_formatter(&|slowdown| format!("{slowdown:.0}x"));
    mesh.x_desc("slowdown against the bare server, with two variants; lower is better").draw()?;
    let area = chart.plotting_area();
    for (line, row) in (0..).map(f64::from).zip(rows) {
        let label = |text: String, x: f64, offset: i32, side: HPos| {
            let (x, y) = area.map_coordinate(&(x, line));
            canvas.draw(&Text::new(text, (x + offset, y), font.pos(Pos::new(side, VPos::Center))))
        };
        if row.setup == Setup::BARE.name {
            label(row.workload.to_string(), 0.0, -170, HPos::Left)?;
            continue;
        }
        let [least, median, greatest] = row.slowdown();
        area.draw(&Rectangle::new([(0.0, line - 0.38), (median, line + 0.38)], colour(row.setup).filled()))?;
        area.draw(&PathElement::new([(least, line), (greatest, line)], INK))?;
        label(row.setup.to_owned(), 0.0, -8, HPos::Right)?;
        label(format!("{median:.2}x"), greatest, 6, HPos::Left)?;
    }
    Ok(canvas.present()?)
}
