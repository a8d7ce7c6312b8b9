//! Figures from repeated runs, as a table, as JSON and as charts.

use std::path::Path;

use serde_json::{Value, json};

use crate::chart;
use crate::spread::{spread, summary};

/// One thing measured: its key in JSON, its label, and how many decimals are worth showing.
#[derive(Clone, Copy, PartialEq)]
pub struct Figure(pub &'static str, pub &'static str, pub usize);

/// One thing that it is measured on: its key in JSON, and its label.
#[derive(Clone, Copy, PartialEq)]
pub struct Subject(pub &'static str, pub &'static str);

#[derive(Default)]
pub struct Results {
    samples: Vec<(Subject, Figure, f64)>,
    /// The name of each chart's file, and the figures that it shows side by side.
    charts: Vec<(&'static str, Vec<Figure>)>,
}

fn distinct<T: PartialEq>(all: impl Iterator<Item = T>) -> Vec<T> {
    all.fold(Vec::new(), |mut seen, next| {
        if !seen.contains(&next) {
            seen.push(next);
        }
        seen
    })
}

impl Results {
    pub fn record(&mut self, subject: Subject, figures: impl IntoIterator<Item = (Figure, f64)>) {
        for (figure @ Figure(_, label, decimals), value) in figures {
            eprintln!("{}: {label}: {value:.decimals$}", subject.1);
            self.samples.push((subject, figure, value));
        }
    }

    pub fn chart(&mut self, name: &'static str, figures: &[Figure]) {
        self.charts.push((name, figures.into()));
    }

    fn subjects(&self) -> Vec<Subject> {
        distinct(self.samples.iter().map(|sample| sample.0))
    }

    fn figures(&self) -> Vec<Figure> {
        distinct(self.samples.iter().map(|sample| sample.1))
    }

    fn of(&self, subject: Subject, figure: Figure) -> impl Iterator<Item = f64> {
        let own =
            self.samples.iter().filter(move |sample| (sample.0, sample.1) == (subject, figure));
        own.map(|sample| sample.2)
    }

    pub fn median(&self, subject: Subject, figure: Figure) -> Option<f64> {
        summary(self.of(subject, figure)).map(|[_, median, _]| median)
    }

    pub fn table(&self) -> Option<String> {
        let (subjects, figures) = (self.subjects(), self.figures());
        let row = |first: &str, cell: &dyn Fn(Subject) -> String| {
            let cells = Vec::from_iter(subjects.iter().map(|&subject| cell(subject)));
            format!("| {first} | {} |\n", cells.join(" | "))
        };
        let runs = |subject| figures.iter().map(|&figure| self.of(subject, figure).count()).max();
        let mut table = row("Median (range)", &|subject| subject.1.into());
        table += &row("---", &|_| "---".into());
        table += &row("Runs", &|subject| runs(subject).unwrap_or(0).to_string());
        for &figure in &figures {
            table += &row(figure.1, &|subject| spread(self.of(subject, figure), figure.2));
        }
        (!subjects.is_empty()).then_some(table)
    }

    /// The medians.
    pub fn json(&self) -> Value {
        let medians = |subject| {
            let median = |figure: Figure| Some((figure.0, json!(self.median(subject, figure)?)));
            Value::from_iter(self.figures().into_iter().filter_map(median))
        };
        self.subjects().into_iter().map(|subject| (subject.0, medians(subject))).collect()
    }

    pub fn draw(&self, dir: &Path) -> std::io::Result<()> {
        std::fs::create_dir_all(dir)?;
        for (name, figures) in &self.charts {
            let panel = |&figure: &Figure| {
                let bar = |subject: Subject| Some((subject.1, summary(self.of(subject, figure))?));
                (figure, self.subjects().into_iter().filter_map(bar).collect())
            };
            let svg = chart::bars(&Vec::from_iter(figures.iter().map(panel)));
            std::fs::write(dir.join(name).with_extension("svg"), svg)?;
        }
        Ok(())
    }
}
