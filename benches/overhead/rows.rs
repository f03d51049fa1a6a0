//! The samples of one workload in one setup, and the table that sums them up.

use crate::workload::{Sample, Workload};

pub struct Row {
    pub workload: Workload,
    pub setup: &'static str,
    samples: Vec<Sample>,
    slowdowns: Vec<f64>,
}

/// The least, the median and the greatest.
fn spread(values: impl IntoIterator<Item = f64>) -> Option<[f64; 3]> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let (least, count) = (*values.first()?, values.len());
    Some([least, f64::midpoint(values[(count - 1) / 2], values[count / 2]), values[count - 1]])
}

fn duration(seconds: f64) -> String {
    let (unit, scale) = [("s", 1.0), ("ms", 1e3), ("µs", 1e6)]
        .into_iter()
        .find(|(_, scale)| seconds * scale >= 1.0)
        .unwrap_or(("ns", 1e9));
    figure(seconds * scale, unit)
}

fn figure(value: f64, unit: &str) -> String {
    format!("{value:.*} {unit}", usize::from(value < 100.0) + usize::from(value < 10.0))
}

impl Row {
    pub fn new(workload: Workload, setup: &'static str) -> Self {
        Self { workload, setup, samples: Vec::new(), slowdowns: Vec::new() }
    }

    pub fn add(&mut self, sample: Sample, bare_rate: f64) {
        self.samples.push(sample);
        self.slowdowns.push(bare_rate / sample.rate);
    }

    /// For a bare run, against the bare one before it: that is the noise.
    pub fn slowdown(&self) -> [f64; 3] {
        spread(self.slowdowns.iter().copied()).unwrap_or_default()
    }

    fn cells(&self) -> [Option<String>; 10] {
        let median = |field: fn(&Sample) -> Option<f64>| spread(self.samples.iter().filter_map(field)).map(|it| it[1]);
        let [least, slowdown, greatest] = self.slowdown();
        let is_server = median(|sample| sample.p99).is_some();
        let unit = if let Workload::Scenario(scenario) = self.workload { Some(scenario.unit) } else { None };
        let rate = median(|sample| Some(sample.rate));
        [
            Some(self.workload.to_string()),
            Some(self.setup.to_owned()),
            Some(format!("{slowdown:.2}x")),
            Some(format!("{least:.2}-{greatest:.2}")),
            rate.filter(|_| is_server).map(|rate| format!("{rate:.0}")),
            rate.zip(unit).map(|(rate, unit)| figure(rate, unit)),
            rate.filter(|_| !is_server && unit.is_none()).map(|rate| duration(rate.recip())),
            median(|sample| sample.p99).map(duration),
            median(|sample| sample.cpu).map(duration),
            median(|sample| sample.megabytes).map(|megabytes| format!("{megabytes:.1} MB")),
        ]
    }
}

/// In Markdown, without the columns that no row fills.
pub fn table(rows: &[Row]) -> String {
    const HEADS: [&str; 10] =
        ["workload", "under", "slowdown", "range", "requests/s", "rate", "time", "p99", "CPU per request", "memory"];
    let cells: Vec<_> = rows.iter().map(Row::cells).collect();
    let columns: Vec<_> = (0..HEADS.len()).filter(|column| cells.iter().any(|row| row[*column].is_some())).collect();
    let line = |cell: &dyn Fn(usize) -> String| -> String {
        columns.iter().map(|column| format!("| {} ", cell(*column))).chain(["|\n".into()]).collect()
    };
    let body = cells.iter().map(|row| line(&|column| row[column].clone().unwrap_or_default()));
    [line(&|column| HEADS[column].into()), line(&|_| "---".into())].into_iter().chain(body).collect()
}
