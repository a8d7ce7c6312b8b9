//! Figures read at the moment of a scrape, in the form that prometheus-client encodes.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

/// Unlike the library's own `Family`, these keep their order, and are listed even when empty.
#[derive(Debug, Default)]
pub struct Families(Vec<Family>);

#[derive(Debug)]
pub struct Family {
    name: String,
    help: &'static str,
    kind: MetricType,
    series: Vec<(Vec<(&'static str, String)>, f64)>,
}

impl Families {
    fn family(&mut self, name: &str, help: &'static str, kind: MetricType) -> &mut Family {
        let index = self.0.len();
        self.0.push(Family { name: name.into(), help, kind, series: Vec::new() });
        &mut self.0[index]
    }

    pub fn gauge(&mut self, name: &str, help: &'static str) -> &mut Family {
        self.family(name, help, MetricType::Gauge)
    }

    /// The encoder appends `_total` to the name.
    pub fn counter(&mut self, name: &str, help: &'static str) -> &mut Family {
        self.family(name, help, MetricType::Counter)
    }
}

impl Family {
    pub fn add(&mut self, labels: &[(&'static str, &str)], value: f64) {
        self.series.push((labels.iter().map(|&(name, text)| (name, text.into())).collect(), value));
    }
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for Family { name, help, kind, series } in &self.0 {
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            for &(ref labels, value) in series {
                // Scripts match `raddle_active 1`, which as a float would be written `1.0`.
                let (out, whole) = (family.encode_family(labels)?, value as u64);
                match (kind, whole as f64 == value) {
                    (MetricType::Counter, true) => ConstCounter::new(whole).encode(out),
                    (MetricType::Counter, false) => ConstCounter::new(value).encode(out),
                    (_, true) => ConstGauge::new(whole).encode(out),
                    (_, false) => ConstGauge::new(value).encode(out),
                }?;
            }
        }
        Ok(())
    }
}
