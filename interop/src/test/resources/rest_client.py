"""Drives an RM with the public yarn-api-client package: rest_client.py ADDRESS RESULT."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

from yarn_api_client import ResourceManager


def wait_for(what: str, reached: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not reached():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.05)


def submit(rm: ResourceManager, output: Path) -> str:
    """Start an AM that uses its environment and a local resource, and then waits."""
    source = output.with_name("source.txt")
    source.write_text("from the file")
    file = {
        "resource": source.as_uri(),
        "type": "FILE",
        "visibility": "APPLICATION",
        "size": source.stat().st_size,
        "timestamp": source.stat().st_mtime_ns // 1_000_000,
    }
    command = f"echo -n $WORD $(cat words) >{output}.part && mv {output}.part {output}; sleep 600"
    app: str = rm.cluster_new_application().data["application-id"]
    rm.cluster_submit_application(
        {
            "application-id": app,
            "application-name": "python",
            "application-type": "PYTHON",
            "application-tags": {"tag": ["Loud"]},
            "priority": 1,
            "max-app-attempts": 1,
            "resource": {"memory": 256, "vCores": 1},
            "am-container-spec": {
                "commands": {"command": command},
                "environment": {"entry": [{"key": "WORD", "value": "hello"}]},
                "local-resources": {"entry": [{"key": "words", "value": file}]},
                "credentials": {"tokens": None, "secrets": {"entry": [{"key": "a", "value": "Yg"}]}},
            },
        }
    )
    return app


def main() -> None:
    address, result = sys.argv[1], Path(sys.argv[2])
    rm, output = ResourceManager([address]), result.with_name("output.txt")
    app = submit(rm, output)
    wait_for("the AM", output.exists)
    report = rm.cluster_application(app).data["app"]
    attempt = rm.cluster_application_attempts(app).data["appAttempts"]["appAttempt"][0]
    containers = rm.cluster_application_attempt_containers(app, attempt["appAttemptId"])
    listed = rm.cluster_applications(states=["ACCEPTED"], application_types=["PYTHON"])
    queue = rm.cluster_scheduler_queue("default")
    seen = {
        "id": app,
        "output": output.read_text(),
        "report": {key: report[key] for key in ("user", "name", "applicationTags", "priority")},
        "listed": [each["id"] for each in listed.data["apps"]["app"]] == [app],
        "container": containers.data["container"]["allocatedMB"],
        "node": rm.cluster_node(attempt["nodeId"]).data["node"]["usedMemoryMB"],
        "nodes": len(rm.cluster_nodes(states=["RUNNING"]).data["nodes"]["node"]),
        "haState": rm.cluster_information().data["clusterInfo"]["haState"],
        "allocatedMB": rm.cluster_metrics().data["clusterMetrics"]["allocatedMB"],
        "statistics": rm.cluster_application_statistics(["ACCEPTED"], ["PYTHON"]).data,
        "hasRoom": rm.cluster_scheduler_queue_availability(rm.cluster_queue_partition(queue, ""), 50),
        "queue": rm.cluster_get_application_queue(app).data,
        "priority": rm.cluster_change_application_priority(app, 4).data,
        "timeouts": rm.cluster_application_timeouts(app).data,
    }
    rm.cluster_application_kill(app)
    wait_for("the kill", lambda: rm.cluster_application_state(app).data["state"] == "KILLED")
    result.write_text(json.dumps(seen))


main()
