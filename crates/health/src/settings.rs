use std::time::Duration;

/// What an operator may tune.
#[derive(Clone, Debug, PartialEq)]
pub struct HealthSettings {
    pub mode: HealthMode,
    /// Whether anyone will run the probes that fall due.
    pub probes: bool,
    /// How long evidence takes to lose half its weight.
    pub half_life: Duration,
    /// How long a host is barred before its first probation. Each relapse doubles it.
    pub probation_delay: Duration,
    /// Where the doubling stops.
    pub max_probation_delay: Duration,
    /// The largest share of a partition's hosts, from 0 to 1, that one user's AMs avoid.
    /// Unless it is 0, one host may be avoided wherever there are two.
    pub max_barred_share: f64,
    /// The same for hosts that all containers avoid. These count as barred too.
    pub max_quarantined_share: f64,
}

impl Default for HealthSettings {
    fn default() -> Self {
        Self {
            mode: HealthMode::Enforce,
            probes: false,
            half_life: Duration::from_secs(2 * 3600),
            probation_delay: Duration::from_secs(5 * 60),
            max_probation_delay: Duration::from_secs(4 * 3600),
            max_barred_share: 0.2,
            max_quarantined_share: 0.1,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HealthMode {
    #[default]
    Enforce,
    /// Hosts get standings, but only an admin's quarantine steers placement.
    Observe,
}
