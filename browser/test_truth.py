"""What the pages say after a restart, on a full cluster, and when something is gone."""

import re
import shutil
from collections.abc import Sequence

from cluster import Cluster, wait_for
from harness import Case, site
from playwright.sync_api import Locator, Page, expect

HOST = "127.0.0.1"
QUEUE = "yarn.scheduler.capacity.root"


class Truth(Case):
    cluster: Cluster
    page: Page

    def start(self, settings: dict[str, str], racks: Sequence[str] = ("/a",)) -> Cluster:
        self.cluster = Cluster(racks, settings)
        self.addCleanup(self.cluster.stop)
        self.visitor = self.tab()
        self.page = self.visitor.page
        return self.cluster

    def open(self, path: str, status: int = 200) -> Locator:
        return self.visitor.open(self.cluster.url + path, status).locator("main")

    def wait_to_read(self, path: str, words: str) -> Locator:
        wait_for(f"{path} to say {words}", lambda: words in self.open(path).inner_text())
        return self.page.locator("main")

    def test_failures_and_their_logs_outlast_a_restart(self) -> None:
        cluster = self.start({})
        script = r"printf '\033[31mit broke\033(B\033[0m\n' >&2; exit 3"
        app = cluster.run("-n3", "--retries=0", "--memory=128", "--", "sh", "-c", script)
        wait_for("its end", lambda: cluster.processes[-1].poll() is not None)
        cluster.restart()
        containers = self.open(f"/cluster/app/{app}").locator("#containers")
        expect(containers).to_contain_text("exit status 3")
        containers.get_by_role("link", name="Logs of").first.click()
        expect(self.page.locator("pre", has_text="it broke")).to_have_text("it broke")

        logs = self.page.url
        self.page.get_by_role("link", name="Back to the application").click()
        expect(self.page).to_have_url(re.compile(f"/cluster/app/{app}"))
        for folder in cluster.folder.glob(f"up/nodes/*/log*/{app}"):
            shutil.rmtree(folder)
        expect(self.visitor.open(logs, 404).locator("main")).to_contain_text("logs")
        expect(self.page.get_by_role("link", name="Back to the application")).to_be_visible()

        self.open("/cluster/usage?by=queue")
        expect(self.page.locator("#totals tbody")).to_contain_text("root.default")
        self.assertGreater(self.page.locator("#chart .plot rect").count(), 0)
        with self.page.expect_download() as download:
            self.page.get_by_role("link", name="CSV").click()
        self.assertRegex(download.value.path().read_text(), r"\nroot\.default,.*,1,1,0\n")

    def test_a_watched_host_is_not_said_to_be_avoided_and_keeps_its_past(self) -> None:
        cluster = self.start({"raddle.health.mode": "observe"}, ["/a"] * 4)
        cluster.break_node("127.0.0.2")
        cluster.run_until_accused("127.0.0.2")
        for path in ["/cluster", "/cluster/nodes"]:
            expect(self.open(path)).to_contain_text("observe")
            expect(self.page.locator("main")).not_to_contain_text("containers avoid it")

        def first_change() -> str | None:
            changes = self.open("/cluster/host/127.0.0.2").locator("section", has_text="Changes of")
            return changes.locator("[title]").last.get_attribute("title")

        before = first_change()
        (cluster.folder / "up/nodes/127.0.0.2/local").unlink()
        cluster.restart()
        self.assertEqual(first_change(), before)
        self.assertGreater(
            self.page.locator("#score .line").evaluate("e => e.getBBox().height"), 20
        )

    def test_a_full_cluster_is_told_as_it_is(self) -> None:
        cluster = self.start(
            {
                "yarn.nodemanager.resource.memory-mb": "2048",
                f"{QUEUE}.queues": "default,poor",
                f"{QUEUE}.default.capacity": "50",
                f"{QUEUE}.default.user-limit-factor": "2",
                f"{QUEUE}.poor.capacity": "50",
            }
        )
        hog = cluster.run("-n198", "--memory=1G", "--", "sleep", "600")
        self.wait_to_read("/cluster", "Waiting for 196")
        job = {"queue": "poor"}
        poor = [cluster.submit("ada", {**cluster.submission("poor", "true"), **job}) for _ in "12"]
        main = self.wait_to_read(f"/cluster/app/{poor[1]}", "a higher share would not help")
        expect(main).to_contain_text("number 2 of 2 in line")
        expect(main).not_to_contain_text("raise")

        self.wait_to_read("/cluster/scheduler", "Starved for")
        row = self.page.locator("tbody tr", has=self.page.get_by_role("link", name="poor"))
        expect(row).to_contain_text(re.compile("Starved.*AMs wait for 1 GB.*0 running", re.S))
        row.get_by_role("link", name="2 waiting").click()
        expect(self.page.locator("tbody tr")).to_have_count(2)

        cluster.raddle("kill", hog)
        expect(self.open(f"/cluster/app/{hog}").locator("#containers")).to_contain_text("killed")
        self.open("/cluster")
        for choice in self.page.get_by_label("Time shown").get_by_role("link").all():
            choice.click()
            expect(self.page.locator("main")).to_contain_text(re.compile("peak 19[678]"))
        nowhere = cluster.run("--rack=/nope", "--", "true")
        expect(self.wait_to_read(f"/cluster/app/{nowhere}", "/nope")).to_contain_text(
            "raddle nodes"
        )

    def test_each_partition_counts_its_own_applications(self) -> None:
        queues = [QUEUE, f"{QUEUE}.default"]
        labels = {f"{queue}.accessible-node-labels.gpu.capacity": "100" for queue in queues}
        cluster = self.start({"yarn.node-labels.enabled": "true", **labels}, ["/a", "/a"])
        cluster.rest("POST", "add-node-labels", {"nodeLabelInfo": [{"name": "gpu"}]})
        moves = [{"nodeId": "127.0.0.2", "labels": ["gpu"]}]
        cluster.rest("POST", "replace-node-to-labels", {"nodeToLabels": moves})
        app = cluster.run("--label=gpu", "--", "sleep", "600")
        wait_for("its task", lambda: cluster.rest("GET", f"apps/{app}")["app"]["allocatedMB"] > 0)
        cluster.run("--rack=/nope", "--", "true")
        self.wait_to_read("/cluster/scheduler", "1 waiting")
        labelled = self.page.locator("section", has_text="gpu")
        expect(labelled).to_contain_text("1 running")
        expect(labelled).not_to_contain_text("waiting")

    def test_a_lost_host_says_when_whose_work_and_what_next(self) -> None:
        cluster = self.start({"yarn.nm.liveness-monitor.expiry-interval-ms": "5000"})
        node = cluster.add_node("127.0.0.9")
        script = f"touch {cluster.folder}/started; while kill -0 {node.pid}; do sleep 0.1; done"
        app = cluster.run("--host=127.0.0.9", "--", "sh", "-c", script)
        wait_for("its task", (cluster.folder / "started").exists)
        node.kill()
        node.wait()
        self.wait_to_read("/cluster/host/127.0.0.9", "It left the cluster at")
        expect(self.page.locator("#departure")).to_contain_text(f"{app} lost 1 container")
        expect(self.page.locator("#next")).to_contain_text("start that again")

    def test_a_drained_host_says_who_and_why(self) -> None:
        cluster = self.start({})
        cluster.raddle("host", "drain", HOST, "--reason=<b>new disk</b>", "--expires=2h")
        self.open("/cluster/nodes").locator("#list tbody a").first.click()
        expect(self.page.locator("#orders")).to_contain_text("<b>new disk</b>")
        expect(self.page.locator("#next")).to_contain_text("raddle host resume")

    def test_the_proxy_keeps_relative_links_and_explains_its_errors(self) -> None:
        cluster = self.start({})
        with site('<a href="next">Onward</a>', home="/jobs/") as own:
            app = cluster.submit("ada", cluster.submission("pages", "sleep 600", own))
            self.visitor.open(f"{cluster.url}/proxy/{cluster.wait_until(app, 'RUNNING')}")
            self.page.get_by_role("link", name="Onward").click()
            expect(self.page).to_have_url(f"{cluster.url}/proxy/{app}/jobs/next")
        self.open(f"/proxy/{app}/", 502).get_by_role("link", name="Back to the application").click()
        expect(self.page).to_have_url(f"{cluster.url}/cluster/app/{app}")

    def test_lists_keep_their_settings_and_forgive_addresses(self) -> None:
        cluster, page = self.start({}), self.page
        for number in range(53):
            job = {**cluster.submission(f"job {number}", "true"), "unmanaged-AM": True}
            last = cluster.submit("ada", job)
        cluster.raddle("kill", last)
        names = page.locator("tbody .name a")
        self.open("/cluster/apps/?state=KILLED&queue=default")
        expect(names).to_have_text(["job 52"])

        self.open("/cluster/apps?refresh=on").get_by_role("link", name="Oldest").click()
        page.get_by_title("Search, and pause").click()
        expect(page.locator("meta[http-equiv=refresh]")).to_have_count(0)
        expect(page.get_by_role("searchbox")).to_be_focused()
        page.keyboard.type("job\n")
        expect(page.locator(".refresh b")).to_have_text("on")
        expect(names.first).to_have_text("job 0")

        page.locator(".refresh").click()
        page.get_by_role("spinbutton").fill("2")
        page.get_by_role("button", name="Go").click()
        expect(names).to_have_text(["job 50", "job 51", "job 52"])
        self.open("/nothing/here", 404).get_by_role("link", name="Overview").click()
        expect(page).to_have_url(f"{cluster.url}/cluster")
