package raddle.interop.driver;

import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import org.apache.hadoop.security.token.TokenIdentifier;
import org.apache.hadoop.yarn.api.records.Token;

/** Reads tokens with Hadoop's own classes. */
public final class Tokens {
    private Tokens() {}

    public static byte[] bytes(ByteBuffer buffer) {
        byte[] bytes = new byte[buffer.remaining()];
        buffer.duplicate().get(bytes);
        return bytes;
    }

    public static <T extends TokenIdentifier> T decode(byte[] identifier, T into) throws IOException {
        into.readFields(new DataInputStream(new ByteArrayInputStream(identifier)));
        return into;
    }

    public static <T extends TokenIdentifier> T decode(Token token, T into) throws IOException {
        return decode(bytes(token.getIdentifier()), into);
    }
}
