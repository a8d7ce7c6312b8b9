package raddle.interop.jobs;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.Resource;
import org.junit.jupiter.api.Test;
import raddle.interop.driver.Driver;
import raddle.interop.driver.Master;
import raddle.interop.driver.Web;
import raddle.interop.harness.Cluster;
import raddle.interop.harness.NodeKind;
import raddle.interop.harness.Setup;
import raddle.interop.harness.Site;

class SparkPreemptionTest {
    @Test
    void sparkLosesAnExecutorWithItsShuffleDataAndStillGivesTheAnswer() throws Exception {
        String queues = "yarn.scheduler.capacity.root.";
        Site site = Site.standard()
                .set("yarn.resourcemanager.scheduler.monitor.enable", true)
                .set("yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill", 1000)
                .set(queues + "queues", "default,spark")
                .set(queues + "default.capacity", 50)
                .set(queues + "spark.capacity", 50)
                .set(queues + "spark.user-limit-factor", 2);
        try (Cluster cluster = Cluster.launch("preempted-spark", Setup.SUBJECT, site)) {
            cluster.addNode(NodeKind.STOCK, Cluster.HOST_A,
                    new Site().set("yarn.nodemanager.resource.memory-mb", 3072));
            cluster.awaitReady();
            List<String> settings = new ArrayList<>(SparkJob.LEAN);
            settings.addAll(List.of("spark.executor.instances=2", "spark.yarn.queue=spark"));
            SparkJob job = new SparkJob(cluster, "client", settings, SparkJob.localInput(cluster), "lose-executor");
            job.awaitHolding();

            Driver driver = new Driver(cluster);
            Master owed = driver.unmanaged();
            Container container = owed.obtain(owed.request().capability(Resource.newInstance(1024, 1)).build());
            owed.start(container);

            ApplicationReport report = job.awaitRightAnswer();
            assertEquals(1, report.getCurrentApplicationAttemptId().getAttemptId());
            assertEquals(1, new Web(cluster).json("/ws/v1/cluster/apps/" + report.getApplicationId())
                    .at("/app/numNonAMContainerPreempted").asInt());
            driver.killAll();
        }
    }
}
