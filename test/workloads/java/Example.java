import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.SecureRandom;
import java.util.Random;
import java.util.regex.Pattern;

/** Shows Rekindle's TCP probe and exec hook. Its settings are in example.yaml. */
public class Example {
    private static final Path IDENTITY =
            Path.of(System.getenv().getOrDefault("CONTROL_DIR", "/snapshot-control"), "identity.json");

    private final String model = "%016x".formatted(new SecureRandom().nextLong()); // Stands for the slow warm-up.
    private final Random random = new Random();
    private String pod = System.getenv("POD_NAME");
    private String seed;
    private Socket upstream;

    public static void main(String[] args) throws IOException {
        var app = new Example();
        app.upstream = connect(System.getenv("UPSTREAM"));

        // The probe passes once the port is open, so that comes last.
        int port = Integer.parseInt(System.getenv().getOrDefault("PORT", "8080"));
        var server = HttpServer.create(new InetSocketAddress(port), 0);
        server.createContext("/", app::handle);
        server.start();
    }

    private synchronized void handle(HttpExchange exchange) throws IOException {
        try {
            switch (exchange.getRequestMethod() + " " + exchange.getRequestURI().getPath()) {
                case "GET /" -> reply(exchange, 200, answer());
                case "POST /post-restore" -> {
                    renew();
                    reply(exchange, 200, "{}");
                }
                default -> reply(exchange, 404, "{}");
            }
        } catch (IOException e) {
            System.err.println(e);
            reply(exchange, 502, "{}");
        }
    }

    private String answer() throws IOException {
        try {
            upstream.getOutputStream().write((pod + "\n").getBytes(UTF_8));
            String line = new BufferedReader(new InputStreamReader(upstream.getInputStream(), UTF_8)).readLine();
            if (line == null) throw new IOException("upstream closed the connection");
            return "{\"pod\":%s,\"model\":\"%s\",\"random\":\"%d\",\"upstream\":%s}"
                    .formatted(quote(pod), model, random.nextLong(), quote(line));
        } catch (IOException e) {
            upstream.close(); // A late answer must not reach the next request.
            throw e;
        }
    }

    /** Replaces what a clone must not share with its source. */
    private void renew() throws IOException {
        String identity = Files.readString(IDENTITY);
        String newSeed = field(identity, "seed");
        if (newSeed.equals(seed)) return; // A repeated hook must not replay the same numbers.
        upstream.close();
        upstream = connect(field(identity, "UPSTREAM"));
        pod = field(identity, "podName");
        random.setSeed(Long.parseUnsignedLong(newSeed.substring(0, 16), 16));
        seed = newSeed;
    }

    private static Socket connect(String address) throws IOException {
        var uri = URI.create("tcp://" + address);
        var socket = new Socket();
        socket.connect(new InetSocketAddress(uri.getHost(), uri.getPort()), 3000);
        socket.setSoTimeout(5000);
        return socket;
    }

    private static void reply(HttpExchange exchange, int status, String json) throws IOException {
        try (exchange) {
            byte[] body = json.getBytes(UTF_8);
            exchange.getResponseHeaders().set("Content-Type", "application/json");
            exchange.sendResponseHeaders(status, body.length);
            exchange.getResponseBody().write(body);
        }
    }

    // The JDK has no JSON library. Use yours in place of these two.
    private static String field(String json, String name) throws IOException {
        var match = Pattern.compile("\"" + name + "\"\\s*:\\s*\"([^\"]*)\"").matcher(json);
        if (!match.find()) throw new IOException(IDENTITY + " has no " + name);
        return match.group(1);
    }

    private static String quote(String text) {
        var special = Pattern.compile("[\"\\\\\\p{Cntrl}]").matcher(text);
        return '"' + special.replaceAll(match -> "\\\\u%04x".formatted((int) match.group().charAt(0))) + '"';
    }
}
