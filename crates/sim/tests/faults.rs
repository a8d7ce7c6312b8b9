use raddle_sim::{Tally, simulate};

#[test]
fn every_promise_holds_through_every_kind_of_fault() {
    let mut all = Tally::new();
    // In these a late message bears the number of a current one, or an AM registers twice.
    let rare = [3845, 5010, 7369];
    for seed in (0..300).chain(rare) {
        let passed =
            simulate(seed).unwrap_or_else(|broken| panic!("{}\n{broken}", broken.log.join("\n")));
        all.extend(passed.tally);
    }
    let written = ["epoch", "keys", "labels", "labelled", "user", "host", "launch", "app"];
    let writes = (written.map(|kind| format!("writing {kind}")).into_iter())
        .chain(["labelled", "host", "launch", "app"].map(|kind| format!("deleting {kind}")));
    let crashes =
        writes.flat_map(|write| ["before", "after"].map(|when| format!("crash {when} {write}")));
    let others = [
        "AM crashed",
        "AM registered again",
        "application Failed",
        "application Finished",
        "application Killed",
        "call refused for a full disk",
        "container preempted",
        "host in bad standing",
        "message late",
        "message lost",
        "message repeated",
        "node cut off",
        "node drained",
        "node lost",
        "node sick",
        "node unhealthy",
    ];
    let missed: Vec<_> =
        crashes.chain(others.map(String::from)).filter(|what| !all.contains_key(what)).collect();
    assert_eq!(missed, [""; 0], "these never happened, so nothing is known of them");
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(simulate(7).unwrap(), simulate(7).unwrap());
}
