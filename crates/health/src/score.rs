//! What the failures on a host add up to, within one scope.

use raddle_types::UserKey;

use super::Scope;
use super::evidence::{Failures, Witness};
use super::records::{AppKey, Records};

/// Less than makes a host suspect, so that no application can do that alone.
const MAX_POINTS_PER_WITNESS: f32 = 6.5;
/// The most for an application that has not succeeded anywhere yet.
const MAX_UNPROVEN_POINTS: f32 = 3.5;
/// Less than bars a host. It does not apply where a score steers only that user's work.
const MAX_POINTS_PER_USER: f32 = 9.0;
/// The same for a user who fails here again and again while others succeed. The fault is then
/// between that user and the host, or it is staged.
const MAX_POINTS_PER_LONE_USER: f32 = 3.0;
/// What others than the strongest user must bring before a host is barred for them too.
const CORROBORATION_POINTS: f32 = 5.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Score {
    pub points: f32,
    /// The part from applications that went on to succeed elsewhere.
    pub proven: f32,
    /// Whether enough of it comes from others than the strongest user to bar the host.
    pub corroborated: bool,
}

/// Why a witness adds less to the score than it is worth alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discount {
    /// Its user's applications together are worth more than one user may bring.
    UserLimit,
    /// It has not succeeded elsewhere since.
    Unproven,
}

/// One witness's part of a score.
#[derive(Clone, Copy, Debug)]
pub(super) struct Part {
    pub app: AppKey,
    user: UserKey,
    /// What it is worth alone.
    pub worth: f32,
    /// Only other users have succeeded here since it failed.
    is_lone: bool,
    proven: f32,
    unproven: f32,
    pub discount: Option<Discount>,
}

impl Part {
    pub fn counted(&self) -> f32 {
        self.proven + self.unproven
    }

    fn new(
        witness: &Witness,
        failures: Failures,
        counts_unproven: bool,
        records: &Records,
    ) -> Self {
        let (app, weight) = (&records[witness.app], records.weight(witness.app, witness.here));
        let most = MAX_POINTS_PER_WITNESS;
        let proven = (weight * failures.proven).min(most);
        let unproven = match failures.answered || proven > 0.0 {
            true => 0.0,
            false => failures.unproven.min(1.0) * weight.min(MAX_UNPROVEN_POINTS),
        };
        let mut part = Self {
            app: witness.app,
            user: app.user,
            worth: proven + unproven,
            is_lone: failures.answered && !witness.own.answered,
            proven,
            unproven,
            discount: None,
        };
        // One that ran well at first and has only failed since has most likely met its own bug.
        if !counts_unproven || app.tally.successes > 0 {
            part.strike_unproven();
        }
        part
    }

    fn strike_unproven(&mut self) {
        if std::mem::take(&mut self.unproven) > 0.0 {
            self.discount = Some(Discount::Unproven);
        }
    }
}

pub(super) fn parts<'a>(
    witnesses: impl Iterator<Item = &'a Witness>,
    scope: &Scope,
    counts_unproven: bool,
    records: &Records,
) -> Vec<Part> {
    let part = |witness| {
        Some(Part::new(witness, witness.failures_in(scope, records)?, counts_unproven, records))
    };
    let mut parts = Vec::from_iter(witnesses.filter_map(part));
    let is_one_users = is_one_users(scope, records);
    let is_same_source =
        |a: &Part, b: &Part| if is_one_users { a.app == b.app } else { a.user == b.user };
    let of_source = |parts: &[Part], of: &Part, amount: fn(&Part) -> f32| -> f32 {
        parts.iter().filter(|part| is_same_source(part, of)).map(amount).sum()
    };
    // So that one user's jobs, failing everywhere, add nothing even before that is known of them.
    let unproven = |part: &Part| of_source(&parts, part, |part| part.unproven);
    if let Some(&loudest) = parts.iter().max_by(|a, b| unproven(a).total_cmp(&unproven(b))) {
        parts
            .iter_mut()
            .filter(|part| is_same_source(part, &loudest))
            .for_each(Part::strike_unproven);
    }
    let share_within_limit = |part: &Part| {
        let is_lone = of_source(&parts, part, |_| 1.0) > 1.0
            && of_source(&parts, part, |part| part.is_lone.into()) > 0.0;
        let most = if is_lone { MAX_POINTS_PER_LONE_USER } else { MAX_POINTS_PER_USER };
        most / of_source(&parts, part, Part::counted)
    };
    let shares = Vec::from_iter(parts.iter().map(share_within_limit));
    for (part, share) in parts.iter_mut().zip(shares).filter(|(_, share)| *share < 1.0) {
        (part.proven, part.unproven) = (part.proven * share, part.unproven * share);
        part.discount = Some(Discount::UserLimit);
    }
    parts
}

impl Score {
    pub fn of(parts: &[Part], scope: &Scope, records: &Records) -> Self {
        let of_user = |user| parts.iter().filter(|part| part.user == user).map(Part::counted).sum();
        let strongest = parts.iter().map(|part| of_user(part.user)).fold(0.0, f32::max);
        // An empty sum of floats is -0.
        let points = parts.iter().map(Part::counted).fold(0.0, |sum, part| sum + part);
        Self {
            points,
            proven: parts.iter().map(|part| part.proven).sum(),
            corroborated: is_one_users(scope, records)
                || points - strongest >= CORROBORATION_POINTS,
        }
    }
}

/// Whether the score steers only one user's work, so that nobody needs protecting from that user.
fn is_one_users(scope: &Scope, records: &Records) -> bool {
    match scope {
        Scope::Everyone => false,
        Scope::User(_) => true,
        Scope::Type(app_type) => records.has_one_user(app_type),
    }
}
