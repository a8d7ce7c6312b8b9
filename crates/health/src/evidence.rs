//! What one host is accused of, and the score that adds up to.

use std::time::Duration;

use raddle_types::{HostKey, Time, UserKey, text};

use super::Exit;
use super::records::{AppKey, Records, Tally};
use super::verdict::Score;

const MAX_WITNESSES: usize = 12;
const MAX_WITNESSES_PER_USER: usize = 4;
const MAX_CAUSE_BYTES: usize = 240;
/// An application that fails again and again on a host says little more than it did the first time.
const MAX_FAILURES_PER_WITNESS: f32 = 2.0;
const MAX_POINTS_PER_WITNESS: f32 = 4.0;
/// The most for an application that has not succeeded elsewhere since it failed here.
const MAX_UNPROVEN_POINTS: f32 = 2.5;
const MAX_POINTS_PER_USER: f32 = 6.0;
/// The same for a user who has come back to fail again and again while others succeed: the fault
/// is then between that user and the host, or staged. Indexed by [`Witness::lone_returns`].
const MAX_POINTS_AFTER_LONE_RETURNS: [f32; 3] = [MAX_POINTS_PER_USER, 3.0, 1.5];
/// What others than the strongest user must bring before a host is barred for everyone.
const CORROBORATION_POINTS: f32 = 3.0;
/// Other applications' points that excuse a failure, lest sick hosts make good jobs look buggy.
const EXCUSING_POINTS: f32 = 2.0;
/// A streak of this many failures excuses the next one, even if none of them is proven.
const EXCUSING_STREAK: u32 = 2;
/// An application that has failed on this many hosts gets no benefit of the doubt.
const TOO_MANY_HOSTS: usize = 3;
/// A failure worth less than this does not end a probation.
const CREDIBLE_POINTS: f32 = 1.0;
/// What a success on the host leaves of its evidence.
const AFTER_SUCCESS: f32 = 0.8;
/// What another user's success leaves of the evidence that steers a user's own work.
const AFTER_OTHERS_SUCCESS: f32 = 0.97;
/// A witness is dropped when this little is left of its failures.
const FADED: f32 = 0.05;

/// Whose work some evidence steers.
#[derive(Clone, Copy, Debug)]
pub(super) enum Scope {
    Everyone,
    User(UserKey),
}

/// What is left of one witness's failures.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Failures {
    /// Those after which the application succeeded elsewhere.
    pub proven: f32,
    pub unproven: f32,
    /// Whether the host has had a success since the last of them, which silences the unproven.
    pub answered: bool,
}

impl Failures {
    fn add(&mut self) {
        self.unproven = (self.unproven + 1.0).min(MAX_FAILURES_PER_WITNESS);
        self.answered = false;
    }

    fn prove(&mut self) {
        self.proven = (self.proven + self.unproven).min(MAX_FAILURES_PER_WITNESS);
        self.unproven = 0.0;
    }

    fn scale(&mut self, factor: f32) {
        self.proven *= factor;
        self.unproven *= factor;
    }

    fn revive(&mut self) {
        self.scale(1.0 / self.left().clamp(f32::EPSILON, 1.0));
        self.answered = false;
    }

    fn left(self) -> f32 {
        self.proven + self.unproven
    }

    fn points(self, weight: f32) -> Points {
        let proven = (weight * self.proven).min(MAX_POINTS_PER_WITNESS);
        let unproven = if self.answered { 0.0 } else { self.unproven.min(1.0) };
        let unproven = unproven * weight.min(MAX_UNPROVEN_POINTS);
        Points { proven, unproven: unproven.min(MAX_POINTS_PER_WITNESS - proven) }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Points {
    pub proven: f32,
    pub unproven: f32,
}

impl Points {
    pub fn total(self) -> f32 {
        self.proven + self.unproven
    }

    fn add(&mut self, other: Self) {
        self.proven += other.proven;
        self.unproven += other.unproven;
    }
}

/// One application's failures on one host.
#[derive(Debug)]
pub(super) struct Witness {
    pub app: AppKey,
    pub user: UserKey,
    pub here: Tally,
    pub last_failure: Time,
    pub cause: Box<str>,
    /// Failures since this application last succeeded here.
    pub in_a_row: u32,
    /// How often its user failed here anew after a success that was another user's.
    pub lone_returns: usize,
    /// As they count for everyone.
    pub shared: Failures,
    /// As they count for the user's own work, which other users' successes say little about.
    pub own: Failures,
}

impl Witness {
    pub const MOST_LONE_RETURNS: usize = MAX_POINTS_AFTER_LONE_RETURNS.len() - 1;

    pub fn points(&self, records: &Records) -> Points {
        self.shared.points(records.weight(self.app, self.here))
    }

    /// What it is or may become worth, to choose which witness gives way.
    fn strength(&self, records: &Records) -> f32 {
        records.weight(self.app, self.here) * (self.shared.left() + self.own.left()) / 2.0
    }
}

#[derive(Clone, Copy)]
struct UserPoints {
    user: UserKey,
    /// The most that `shared` counts for.
    limit: f32,
    shared: Points,
    own: Points,
    /// The most unproven points that one application brings to `own`.
    loudest_unproven: f32,
}

/// A host's score for everyone, and for each user who has a witness on it.
pub(super) struct Scores {
    pub shared: Score,
    users: Vec<UserPoints>,
}

/// Why a witness adds less to the score than it is worth alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discount {
    /// Its user's applications together are worth more than one user may bring.
    UserLimit,
    /// It has not succeeded elsewhere since.
    Unproven,
}

impl Scores {
    /// A witness's part of the shared score: what its user adds, divided by worth.
    pub fn part(&self, user: UserKey, worth: Points) -> (f32, Option<Discount>) {
        let mut users = self.users.iter().zip(counted(&self.users));
        let Some((sum, adds)) = users.find(|(sum, _)| sum.user == user) else { return (0.0, None) };
        let share = |own: f32, adds: f32, of: f32| if of > 0.0 { own * adds / of } else { 0.0 };
        let proven = share(worth.proven, adds.proven, sum.shared.proven);
        let part = proven + share(worth.unproven, adds.unproven, sum.shared.unproven);
        let discount = match worth.total() - part {
            ..0.05 => None,
            _ if adds.total() > sum.limit - 0.05 => Some(Discount::UserLimit),
            _ => Some(Discount::Unproven),
        };
        (part, discount)
    }

    pub fn own(&self) -> impl Iterator<Item = (UserKey, Score)> {
        self.users.iter().map(|points| {
            let total = points.own.total() - points.loudest_unproven;
            (points.user, Score { points: total, proven: points.own.proven, corroborated: true })
        })
    }

    pub fn of(&self, user: UserKey) -> Score {
        self.own().find(|(owner, _)| *owner == user).map(|(_, score)| score).unwrap_or_default()
    }
}

#[derive(Debug, Default)]
pub(super) struct Evidence {
    pub witnesses: Vec<Witness>,
    pub last_success: Option<Time>,
    pub failures_in_a_row: u32,
    pub aged_at: Time,
}

impl Evidence {
    /// Brings the evidence up to `now`. With no half-life, the time passes without effect.
    pub fn age(&mut self, now: Time, half_life: Option<Duration>) {
        let passed = now - std::mem::replace(&mut self.aged_at, now);
        if let Some(half_life) = half_life
            && !self.witnesses.is_empty()
            && !passed.is_zero()
        {
            let factor = (-passed.div_duration_f32(half_life)).exp2();
            for witness in &mut self.witnesses {
                witness.shared.scale(factor);
                witness.own.scale(factor);
            }
        }
    }

    pub fn add_success(&mut self, now: Time, app: AppKey, user: UserKey) {
        self.last_success = Some(now);
        self.failures_in_a_row = 0;
        for witness in &mut self.witnesses {
            witness.shared.scale(AFTER_SUCCESS);
            witness.shared.answered = true;
            let same_user = witness.user == user;
            witness.own.scale(if same_user { AFTER_SUCCESS } else { AFTER_OTHERS_SUCCESS });
            if same_user {
                witness.own.answered = true;
                witness.lone_returns = 0;
            }
            if witness.app == app {
                witness.here.successes = witness.here.successes.saturating_add(1);
                witness.in_a_row = 0;
            }
        }
    }

    /// Returns whether the application is sound enough for its failure to mean something.
    pub fn add_failure(
        &mut self,
        now: Time,
        app: AppKey,
        exit: Exit<'_>,
        records: &mut Records,
    ) -> bool {
        let excused = self.excuses(app, exit.host, records);
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        records.add_failure(app, exit.host, excused);
        records.testify(app, exit.host);
        let lone_returns = self.count_lone_return(exit.user);
        let known = self.witnesses.iter().position(|witness| witness.app == app);
        let at = known.unwrap_or(self.witnesses.len());
        if known.is_none() {
            self.witnesses.push(Witness {
                app,
                user: exit.user,
                here: Tally { successes: records[app].successes_on(exit.host), ..Tally::default() },
                last_failure: now,
                cause: Box::default(),
                in_a_row: 0,
                lone_returns,
                shared: Failures::default(),
                own: Failures::default(),
            });
        }
        let witness = &mut self.witnesses[at];
        witness.here.add_failure(excused);
        witness.in_a_row = witness.in_a_row.saturating_add(1);
        witness.last_failure = now;
        witness.cause = text::head(exit.cause, MAX_CAUSE_BYTES).into();
        witness.shared.add();
        witness.own.add();
        let credible = records.weight(app, witness.here) >= CREDIBLE_POINTS;
        self.make_room(exit.host, exit.user, records);
        credible
    }

    /// Notes that an application which failed here has since succeeded elsewhere.
    pub fn prove(&mut self, app: AppKey) {
        for witness in self.witnesses.iter_mut().filter(|witness| witness.app == app) {
            witness.shared.prove();
            witness.own.prove();
        }
    }

    /// Restores what has faded, because a relapse shows that the fault never left.
    pub fn revive(&mut self, scope: Scope) {
        for witness in &mut self.witnesses {
            match scope {
                Scope::Everyone => {
                    witness.lone_returns = 0;
                    witness.shared.revive();
                    witness.own.revive();
                }
                Scope::User(user) if user == witness.user => witness.own.revive(),
                Scope::User(_) => {}
            }
        }
    }

    pub fn dismiss(&mut self, host: HostKey, scope: Scope, records: &mut Records) {
        self.failures_in_a_row = 0;
        self.remove(host, records, |witness| match scope {
            Scope::Everyone => true,
            Scope::User(user) => witness.user == user,
        });
    }

    pub fn drop_faded(&mut self, host: HostKey, records: &mut Records) {
        self.remove(host, records, |witness| witness.own.left() < FADED);
    }

    pub fn scores(&self, records: &Records) -> Scores {
        let mut users: Vec<UserPoints> = Vec::new();
        for witness in &self.witnesses {
            let weight = records.weight(witness.app, witness.here);
            let (shared, own) = (witness.shared.points(weight), witness.own.points(weight));
            if let Some(sum) = users.iter_mut().find(|sum| sum.user == witness.user) {
                sum.shared.add(shared);
                sum.own.add(own);
                sum.loudest_unproven = sum.loudest_unproven.max(own.unproven);
            } else {
                let (user, loudest_unproven) = (witness.user, own.unproven);
                let limit = MAX_POINTS_AFTER_LONE_RETURNS[witness.lone_returns];
                users.push(UserPoints { user, limit, shared, own, loudest_unproven });
            }
        }
        Scores { shared: shared_score(&users), users }
    }

    /// Brings [`Witness::lone_returns`] up to date for a user who has just failed, and returns it.
    fn count_lone_return(&mut self, user: UserKey) -> usize {
        let of_user = || self.witnesses.iter().filter(|witness| witness.user == user);
        let returned = of_user().all(|witness| witness.shared.answered)
            && of_user().any(|witness| !witness.own.answered);
        let before = of_user().next().map_or(0, |witness| witness.lone_returns);
        let count = (before + usize::from(returned)).min(Witness::MOST_LONE_RETURNS);
        for witness in self.witnesses.iter_mut().filter(|witness| witness.user == user) {
            witness.lone_returns = count;
        }
        count
    }

    /// Whether the host may be to blame for a failure, which then spares the application's record.
    fn excuses(&self, app: AppKey, host: HostKey, records: &Records) -> bool {
        let (mut others_points, mut own_streak) = (0.0, 0);
        for witness in &self.witnesses {
            if witness.app == app {
                own_streak = witness.in_a_row;
            } else {
                others_points += witness.points(records).proven;
            }
        }
        let untested = self.last_success.is_none() || self.failures_in_a_row >= EXCUSING_STREAK;
        let other_hosts = records[app].failed_on.iter().filter(|&&other| other != host).count();
        // Or one buggy job, submitted over and over, would make the streaks that excuse it.
        let hosts_tried = records.user_is_failing_on(app).max(other_hosts + 1);
        others_points >= EXCUSING_POINTS
            || own_streak >= EXCUSING_STREAK
            || untested && hosts_tried < TOO_MANY_HOSTS
    }

    /// Drops the weakest witness if the host, or this user on it, now has one too many.
    fn make_room(&mut self, host: HostKey, user: UserKey, records: &mut Records) {
        let of_user = self.witnesses.iter().filter(|witness| witness.user == user).count();
        let user_is_over = of_user > MAX_WITNESSES_PER_USER;
        if !user_is_over && self.witnesses.len() <= MAX_WITNESSES {
            return;
        }
        let weakest = (self.witnesses.iter())
            .filter(|witness| !user_is_over || witness.user == user)
            .map(|witness| (witness.app, witness.strength(records)))
            .min_by(|a, b| a.1.total_cmp(&b.1));
        if let Some((app, _)) = weakest {
            self.remove(host, records, |witness| witness.app == app);
        }
    }

    fn remove(&mut self, host: HostKey, records: &mut Records, goes: impl Fn(&Witness) -> bool) {
        for witness in self.witnesses.extract_if(.., |witness| goes(witness)) {
            records.withdraw(witness.app, host);
        }
    }
}

/// What each user adds to the shared score, in their order. Each is capped, and the one with the
/// most unproven points has them struck out, so that one user's jobs, failing everywhere, add
/// nothing even before that is known of them.
fn counted(users: &[UserPoints]) -> impl Iterator<Item = Points> {
    let capped = |sum: &UserPoints| {
        let proven = sum.shared.proven.min(sum.limit);
        Points { proven, unproven: sum.shared.unproven.min(sum.limit - proven) }
    };
    let loudest = (users.iter())
        .max_by(|a, b| capped(a).unproven.total_cmp(&capped(b).unproven))
        .map(|sum| sum.user);
    users.iter().map(move |sum| match Some(sum.user) == loudest {
        true => Points { unproven: 0.0, ..capped(sum) },
        false => capped(sum),
    })
}

fn shared_score(users: &[UserPoints]) -> Score {
    let (mut all, mut strongest) = (Points::default(), 0.0_f32);
    for points in counted(users) {
        all.add(points);
        strongest = strongest.max(points.total());
    }
    let corroborated = all.total() - strongest >= CORROBORATION_POINTS;
    Score { points: all.total(), proven: all.proven, corroborated }
}
