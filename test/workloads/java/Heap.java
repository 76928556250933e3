import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.Arrays;
import java.util.SplittableRandom;

/** A server with a large live heap. Usage: Heap MIB. Nothing is seeded, so only a restored process gives another's answers. */
public class Heap {
    private static final int WORDS = 128;
    private static long[][] live;

    public static void main(String[] args) throws Exception {
        var random = new SplittableRandom();
        live = new long[Integer.parseInt(args[0]) * (1 << 17) / WORDS][];
        Arrays.setAll(live, i -> random.longs(WORDS).toArray());
        var server = HttpServer.create(new InetSocketAddress(8080), 0);
        server.createContext("/", exchange -> {
            try (exchange) {
                byte[] body = ('"' + answer(exchange.getRequestURI().getPath()) + '"').getBytes();
                exchange.sendResponseHeaders(200, body.length);
                exchange.getResponseBody().write(body);
            }
        });
        server.start();
    }

    private static long sum() {
        return Arrays.stream(live).mapToLong(words -> Arrays.stream(words).sum()).sum();
    }

    /** Fills the space that dead objects had, and counts the new words that are not zero. */
    private static long allocate(int mebibytes) {
        var fresh = new long[mebibytes * 4][];
        long dirty = 0;
        for (int i = 0; i < fresh.length; i++) {
            fresh[i] = new long[i % 8 == 0 ? 1 << 17 : 1 << 14];
            dirty += Arrays.stream(fresh[i]).filter(word -> word != 0).count();
            Arrays.fill(fresh[i], -1);
        }
        return dirty;
    }

    /** Has the heap shrink into what was restored, and grow again. */
    private static String churn() {
        int mebibytes = live.length * WORDS >> 17;
        long dirty = allocate(mebibytes / 2), before = Runtime.getRuntime().totalMemory();
        live = Arrays.copyOf(live, live.length / 8);
        long kept = sum(), least = before;
        for (int i = 0; i < 8; i++) {
            System.gc();
            least = Math.min(least, Runtime.getRuntime().totalMemory());
        }
        dirty += allocate(mebibytes);
        return "dirty=%d intact=%b shrank=%b".formatted(dirty, sum() == kept, least < before);
    }

    private static String answer(String path) {
        return switch (path) {
            case "/scan" -> Long.toString(sum());
            case "/write" -> {
                System.gc(); // It marks, and so writes to, every object.
                yield answer("/");
            }
            case "/churn" -> churn();
            default -> Long.toString(live[0][0] + live[live.length - 1][0]);
        };
    }
}
