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

    private static String answer(String path) {
        return switch (path) {
            case "/scan" -> Long.toString(Arrays.stream(live).mapToLong(words -> Arrays.stream(words).sum()).sum());
            default -> Long.toString(live[0][0] + live[live.length - 1][0]);
        };
    }
}
