package raddle.interop.harness;

import java.io.Closeable;
import java.io.DataInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.net.NetUtils;

/** Carries a node's calls to the RM. While lossy, it cuts the connection in place of some calls and some replies. */
public final class LossyLink implements Closeable {
    private static final int PREAMBLE_BYTES = 7;

    private final ServerSocket listener = new ServerSocket(0, 0, InetAddress.getLoopbackAddress());
    private final ExecutorService threads = Executors.newCachedThreadPool();
    private final AtomicInteger calls = new AtomicInteger();
    private final AtomicInteger losses = new AtomicInteger();
    private volatile boolean lossy;

    public LossyLink(String rmAddress) throws IOException {
        threads.submit(() -> {
            while (true) {
                Socket node = listener.accept();
                threads.submit(() -> carry(node, NetUtils.createSocketAddr(rmAddress)));
            }
        });
    }

    public String address() {
        return "127.0.0.1:" + listener.getLocalPort();
    }

    public void setLossy(boolean lossy) {
        this.lossy = lossy;
    }

    public int calls() {
        return calls.get();
    }

    public int losses() {
        return losses.get();
    }

    @Override
    public void close() throws IOException {
        listener.close();
        threads.shutdownNow();
    }

    /** A node makes one call at a time. Of every three, one is lost, one loses its reply, and one gets through. */
    private int carry(Socket node, InetSocketAddress rmAddress) throws IOException {
        try (node; Socket rm = new Socket(rmAddress.getAddress(), rmAddress.getPort())) {
            node.setTcpNoDelay(true);
            rm.setTcpNoDelay(true);
            rm.getOutputStream().write(node.getInputStream().readNBytes(PREAMBLE_BYTES));
            byte[] connectionContext = readFrame(node);
            rm.getOutputStream().write(connectionContext);
            while (true) {
                byte[] call = readFrame(node);
                int turn = calls.incrementAndGet() % 3;
                if (lossy && turn == 0) {
                    return losses.incrementAndGet();
                }
                rm.getOutputStream().write(call);
                byte[] reply = readFrame(rm);
                if (lossy && turn == 1) {
                    return losses.incrementAndGet();
                }
                node.getOutputStream().write(reply);
            }
        }
    }

    /** A length and that many bytes. */
    public static byte[] readFrame(Socket socket) throws IOException {
        DataInputStream in = new DataInputStream(socket.getInputStream());
        int length = in.readInt();
        return ByteBuffer.allocate(Integer.BYTES + length).putInt(length).put(in.readNBytes(length)).array();
    }
}
