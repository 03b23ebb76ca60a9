//! The table of results, in Markdown.

use std::fmt;

/// A measured or wanted quantity.
#[derive(Clone, Copy)]
pub enum Figure {
    Seconds(f64),
    Bytes(f64),
}

impl Figure {
    fn value(self) -> f64 {
        let (Self::Seconds(value) | Self::Bytes(value)) = self;
        value
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = match self {
            Self::Seconds(_) => [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
            Self::Bytes(_) => [(1e9, "GB"), (1e6, "MB"), (1e3, "KB"), (1.0, "B")],
        };
        let fitting = units.into_iter().find(|(scale, _)| self.value().abs() >= *scale);
        let (scale, unit) = fitting.unwrap_or(units[3]);
        write!(f, "{} {unit}", three_digits(self.value() / scale))
    }
}

fn three_digits(value: f64) -> String {
    let decimals = usize::from(value.abs() < 99.95) + usize::from(value.abs() < 9.995);
    format!("{value:.decimals$}")
}

/// What our figure should be, beside the one that it is compared with.
#[derive(Clone, Copy)]
pub enum Goal {
    /// At most this multiple of the other.
    AtMostTimes(f64),
    /// At least this many times faster.
    Faster(f64),
    /// At most this, whatever the other is.
    AtMost(Figure),
    /// At most this many seconds more than the other.
    AtMostSecondsMore(f64),
    /// The row only informs.
    None,
}

impl Goal {
    /// How the figures compare, and whether that is good enough.
    fn judge(self, ours: f64, other: Option<f64>) -> Option<(String, Option<bool>)> {
        let ratio = other.map(|other| ours / other);
        let apart = |ratio: f64| {
            let word = if ratio > 1.0 { "more" } else { "less" };
            format!("{}× {word}", three_digits(ratio.max(1.0 / ratio)))
        };
        Some(match self {
            Self::AtMostTimes(limit) => (format!("{:.3}×", ratio?), Some(ratio? <= limit)),
            Self::Faster(times) => {
                (format!("{}× faster", three_digits(1.0 / ratio?)), Some(ratio? * times <= 1.0))
            }
            Self::AtMost(limit) => {
                (ratio.map(apart).unwrap_or_default(), Some(ours <= limit.value()))
            }
            Self::AtMostSecondsMore(limit) => {
                let more = ours - other?;
                let word = if more < 0.0 { "less" } else { "more" };
                (format!("{} {word}", Figure::Seconds(more.abs())), Some(more <= limit))
            }
            Self::None => (apart(ratio?), None),
        })
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::AtMostTimes(limit) => write!(f, "≤ {limit}×"),
            Self::Faster(times) => write!(f, "≥ {times}× faster"),
            Self::AtMost(limit) => write!(f, "≤ {limit}"),
            Self::AtMostSecondsMore(limit) => write!(f, "≤ {} more", Figure::Seconds(limit)),
            Self::None => Ok(()),
        }
    }
}

/// Prints rows as they are measured.
pub struct Report {
    missed: usize,
}

impl Report {
    pub fn start() -> Self {
        println!("| Work | kpack | Compared with | Result | Goal | Met |");
        println!("|---|---|---|---|---|---|");
        Self { missed: 0 }
    }

    /// `other` is what `ours` is compared with: its name, and its figure if that was measured.
    pub fn row(&mut self, work: &str, ours: Figure, other: (&str, Option<Figure>), goal: Goal) {
        let (name, other) = other;
        let compared = other.map(|figure| format!("{name}: {figure}")).unwrap_or_default();
        let (result, met) = goal
            .judge(ours.value(), other.map(Figure::value))
            .unwrap_or_else(|| (format!("{name} was not run"), None));
        self.missed += usize::from(met == Some(false));
        let met = met.map_or("", |met| if met { "met" } else { "**missed**" });
        println!("| {work} | {ours} | {compared} | {result} | {goal} | {met} |");
    }

    pub fn finish(self) {
        eprintln!("Goals missed: {}", self.missed);
    }
}
