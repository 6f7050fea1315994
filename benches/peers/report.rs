//! Prints figures, and the ratios that the targets are about.

use std::fmt::Write;

pub fn heading(title: &str) {
    println!("\n{title}\n{}", "-".repeat(title.len()));
}

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

/// One kind of work, and a figure for each contender. coloop's comes first.
#[must_use]
pub struct Row {
    work: String,
    figures: Vec<(&'static str, f64)>,
    notes: String,
}

impl Row {
    pub fn new(
        work: impl Into<String>,
        figures: impl IntoIterator<Item = (&'static str, f64)>,
    ) -> Self {
        Self { work: work.into(), figures: figures.into_iter().collect(), notes: String::new() }
    }

    /// Adds the ratio of coloop's figure to `peer`'s.
    pub fn against(self, peer: &str, target: impl Into<Option<Target>>) -> Self {
        let (_, theirs) = self.figures.iter().find(|(name, _)| *name == peer).expect("a contender");
        let ratio = self.figures[0].1 / theirs;
        self.with_ratio(peer, ratio, target)
    }

    /// Adds the ratio of coloop's figure to the lowest of the others.
    pub fn against_fastest(self, target: impl Into<Option<Target>>) -> Self {
        let peers = self.figures[1..].iter();
        let (fastest, _) = *peers.min_by(|a, b| a.1.total_cmp(&b.1)).expect("a peer");
        self.against(fastest, target)
    }

    pub fn with_ratio(self, peer: &str, ratio: f64, target: impl Into<Option<Target>>) -> Self {
        self.note(&format!("{ratio:.3} x {peer}"), ratio, target.into())
    }

    /// Holds coloop's figure itself to `target`.
    pub fn within(self, target: Target) -> Self {
        let ours = self.figures[0].1;
        self.note("coloop", ours, Some(target))
    }

    /// For a target that is not about one figure.
    pub fn with_verdict(self, target: &str, is_met: bool) -> Self {
        self.note(&format!("(target {target}: {})", verdict(is_met)), f64::NAN, None)
    }

    pub fn print(self) {
        let figures = self.figures.iter().map(|(name, figure)| match figure {
            ..10.0 => format!("{name} {figure:.3}"),
            ..1000.0 => format!("{name} {figure:.1}"),
            _ => format!("{name} {figure:.0}"),
        });
        println!("{:<44} {}{}", self.work, figures.collect::<Vec<_>>().join(", "), self.notes);
    }

    fn note(mut self, text: &str, value: f64, target: Option<Target>) -> Self {
        let target = match target {
            Some(Target::AtMost(most)) => {
                format!(" (target <= {most}: {})", verdict(value <= most))
            }
            Some(Target::AtLeast(least)) => {
                format!(" (target >= {least}: {})", verdict(value >= least))
            }
            None => String::new(),
        };
        write!(self.notes, "\n{:<46} {text}{target}", "").expect("strings take any text");
        self
    }
}
