import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpServer;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.security.SecureRandom;
import java.security.Security;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * Serves the next value of each of the JDK's generators. It runs on Java 8 and later.
 * Usage: Generators all|seeded|foreign SEED
 */
public class Generators {
    private static final String[] ALGORITHMS = {
        "L32X64MixRandom", "L64X128MixRandom", "L64X128StarStarRandom", "L64X256MixRandom", "L64X1024MixRandom",
        "L128X128MixRandom", "L128X256MixRandom", "L128X1024MixRandom", "Xoroshiro128PlusPlus", "Xoshiro256PlusPlus",
    };
    private static final boolean HAS_DRBG = Security.getAlgorithms("SecureRandom").contains("DRBG");

    private static final Map<String, Callable<Object>> unseeded = new TreeMap<>();
    private static final Map<String, Callable<Object>> seeded = new TreeMap<>();
    private static final List<Object> ballast = new ArrayList<>();
    private static volatile long sink;

    public static void main(String[] args) throws Exception {
        String mode = args[0];
        long seed = Long.parseLong(args[1]);
        if (mode.equals("all")) {
            // Half of the generators are old by the capture, and the rest are new.
            addAll("old ", seed);
            ballast.add(new long[1 << 20]);
            System.gc();
            addAll("new ", seed);
            addLookalike();
        } else if (mode.equals("seeded")) {
            addComputed(seed);
        } else if (mode.equals("foreign")) {
            ballast.add(new Lehmer());
        }
        draws();

        HttpServer server = HttpServer.create(new InetSocketAddress(8080), 0);
        server.createContext("/", exchange -> {
            byte[] body = (exchange.getRequestURI().getPath().equals("/draws") ? draws() : "{}").getBytes(UTF_8);
            exchange.sendResponseHeaders(200, body.length);
            exchange.getResponseBody().write(body);
            exchange.close();
        });
        server.start();
    }

    private static void addAll(String age, long seed) throws Exception {
        addRandoms(age, seed);
        addThreads(age);
        addSplittables(age);
        addAlgorithms(age);
        addSecureRandoms(age);
    }

    private static void addRandoms(String age, long seed) {
        unseeded.put("Math.random", Math::random);
        unseeded.put("StrictMath.random", StrictMath::random);
        unseeded.put("Collections.shuffle", () -> {
            List<Integer> cards = IntStream.range(0, 30).boxed().collect(Collectors.toList());
            Collections.shuffle(cards);
            return cards;
        });
        unseeded.put("a later Random", () -> new Random().nextLong());
        unseeded.put(age + "Random", new Random()::nextLong);
        unseeded.put(age + "Random, much used", used(new Random())::nextLong);
        unseeded.put(age + "Random, Gaussian", new Random()::nextGaussian);
        unseeded.put(age + "Random, subclass", new Random() {}::nextLong);
        unseeded.put(age + "Random from the clock", new Random(System.currentTimeMillis())::nextLong);

        seeded.put(age + "Random(42), much used", used(new Random(42))::nextLong);
        seeded.put(age + "Random(7), Gaussian", new Random(7)::nextGaussian);
        seeded.put(age + "Random from a long literal", used(new Random(0x1234_5678_9abc_def0L))::nextLong);
        seeded.put(age + "Random from an argument", used(new Random(seed))::nextLong);
        seeded.put(age + "Random from a hash code", new Random("tenant".hashCode())::nextLong);
        seeded.put(age + "Random from a small sum", new Random(1000 + age.length())::nextLong);
        Random again = new Random();
        again.setSeed(-99);
        seeded.put(age + "Random after setSeed", again::nextLong);
    }

    private static Random used(Random random) {
        for (int i = 0; i < 1_000_000; i++) random.nextInt();
        return random;
    }

    private static void addThreads(String age) throws Exception {
        Callable<Object> draw = () -> ThreadLocalRandom.current().nextLong();
        ExecutorService thread = Executors.newSingleThreadExecutor();
        unseeded.put(age + "thread", () -> thread.submit(draw).get());
        unseeded.put("a later thread", () -> {
            ExecutorService later = Executors.newSingleThreadExecutor();
            try {
                return later.submit(draw).get();
            } finally {
                later.shutdown();
            }
        });
        if (age.equals("new ")) {
            ExecutorService other = Executors.newSingleThreadExecutor();
            unseeded.put("a thread's Gaussian", () -> other.submit(() -> ThreadLocalRandom.current().nextGaussian()).get());
        }
        if (method("java.lang.Thread", "startVirtualThread", Runnable.class) != null) {
            Object builder = method("java.lang.Thread", "ofVirtual").invoke(null);
            Object factory = method("java.lang.Thread$Builder", "factory").invoke(builder);
            ExecutorService virtual = Executors.newSingleThreadExecutor((java.util.concurrent.ThreadFactory) factory);
            unseeded.put(age + "virtual thread", () -> virtual.submit(draw).get());
            virtual.submit(draw).get();
        }
    }

    private static void addSplittables(String age) {
        unseeded.put("a later SplittableRandom", () -> new SplittableRandom().nextLong());
        unseeded.put(age + "SplittableRandom", new SplittableRandom()::nextLong);
        unseeded.put(age + "SplittableRandom, split", new SplittableRandom().split()::nextLong);
        unseeded.put(age + "SplittableRandom from the clock", new SplittableRandom(System.currentTimeMillis())::nextLong);
        SplittableRandom child = new SplittableRandom(7).split();
        seeded.put(age + "SplittableRandom(7)", new SplittableRandom(7)::nextLong);
        seeded.put(age + "SplittableRandom(7), split", child::nextLong);
        seeded.put(age + "SplittableRandom(7), split twice", child.split()::nextLong);
    }

    private static void addAlgorithms(String age) throws Exception {
        String factories = "java.util.random.RandomGeneratorFactory";
        Method next = method("java.util.random.RandomGenerator", "nextLong");
        if (next == null) return;
        Method create = method(factories, "create");
        for (String name : ALGORITHMS) {
            Object factory = method(factories, "of", String.class).invoke(null, name);
            Object free = create.invoke(factory);
            Object fixed = method(factories, "create", long.class).invoke(factory, 0x0bad_5eed_0000_0007L);
            for (int i = 0; i < 1000; i++) sink = (long) next.invoke(free) + (long) next.invoke(fixed);
            unseeded.put(age + name, () -> next.invoke(free));
            unseeded.put("a later " + name, () -> next.invoke(create.invoke(factory)));
            seeded.put(age + name + " with a seed", () -> next.invoke(fixed));
        }
    }

    private static void addSecureRandoms(String age) throws Exception {
        unseeded.put("UUID.randomUUID", UUID::randomUUID);
        unseeded.put(age + "SecureRandom", new SecureRandom()::nextLong);
        unseeded.put(age + "SecureRandom, Gaussian", new SecureRandom()::nextGaussian);
        unseeded.put(age + "SHA1PRNG", SecureRandom.getInstance("SHA1PRNG")::nextLong);
        unseeded.put("a later SHA1PRNG", () -> SecureRandom.getInstance("SHA1PRNG").nextLong());
        SecureRandom primed = SecureRandom.getInstance("SHA1PRNG");
        primed.nextBytes(new byte[0]);
        unseeded.put(age + "SHA1PRNG, not drawn from", afterFirstCall(primed::nextLong));

        SecureRandom fromNumber = SecureRandom.getInstance("SHA1PRNG");
        fromNumber.setSeed(20240229);
        seeded.put(age + "SHA1PRNG from a number", fromNumber::nextLong);
        seeded.put(age + "SHA1PRNG from a text", secure("SHA1PRNG", "a password".getBytes(UTF_8))::nextLong);
        seeded.put(age + "SHA1PRNG from bytes", secure("SHA1PRNG", new byte[] {1, -1, 100, (byte) 200})::nextLong);
        seeded.put(age + "SHA1PRNG, not drawn from", afterFirstCall(secure("SHA1PRNG", (age + "seed").getBytes(UTF_8))::nextLong));
        if (!HAS_DRBG) return;

        for (String mechanism : new String[] {"HMAC_DRBG", "CTR_DRBG", "Hash_DRBG,SHA-512", "Hash_DRBG"}) {
            Security.setProperty("securerandom.drbg.config", mechanism);
            unseeded.put(age + mechanism, SecureRandom.getInstance("DRBG")::nextLong);
        }
        unseeded.put("a later DRBG", () -> SecureRandom.getInstance("DRBG").nextLong());
        seeded.put(age + "DRBG from a text", secure("DRBG", "a password".getBytes(UTF_8))::nextLong);
    }

    /** No generator here seeds itself, so each seed must be the program's, however it was computed. */
    private static void addComputed(long seed) throws Exception {
        long computed = seed * seed * seed;
        byte[] bytes = Long.toHexString(computed).getBytes(UTF_8);
        seeded.put("Random", new Random(computed)::nextLong);
        seeded.put("SHA1PRNG", secure("SHA1PRNG", bytes)::nextLong);
        if (HAS_DRBG) seeded.put("DRBG", secure("DRBG", bytes)::nextLong);
        unseeded.put("Math.random", Math::random);
        unseeded.put("ThreadLocalRandom", () -> ThreadLocalRandom.current().nextLong());
        unseeded.put("Random from the clock", new Random(System.currentTimeMillis())::nextLong);
    }

    private static SecureRandom secure(String algorithm, byte[] seed) throws Exception {
        SecureRandom random = SecureRandom.getInstance(algorithm);
        random.setSeed(seed);
        return random;
    }

    /** Sits out the draws before the capture. */
    private static Callable<Object> afterFirstCall(Callable<Object> draw) {
        boolean[] called = {false};
        return () -> {
            if (called[0]) return draw.call();
            called[0] = true;
            return "";
        };
    }

    /** Keeps arrays that hold exact copies of generators, headers and all, at each alignment. */
    private static void addLookalike() throws Exception {
        Class<?> type = Class.forName("sun.misc.Unsafe");
        Field field = type.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Method getLong = type.getMethod("getLong", Object.class, long.class);
        ByteBuffer copies = ByteBuffer.allocate(2 * (32 + 4 + 32)).order(ByteOrder.nativeOrder());
        for (Object original : new Object[] {new SplittableRandom(), new SplittableRandom()}) {
            for (int copy = 0; copy < 2; copy++) {
                for (long offset = 0; offset < 32; offset += 8) copies.putLong((long) getLong.invoke(field.get(null), original, offset));
                if (copy == 0) copies.putInt(0);
            }
        }
        seeded.put("bytes that look like generators", () -> Arrays.toString(copies.array()));
    }

    /** A generator of the program's own making. */
    private static class Lehmer extends Random {
        private long state = System.nanoTime() | 1;

        @Override
        protected int next(int bits) {
            state *= 0xda942042e4dd58b5L;
            return (int) (state >>> (64 - bits));
        }
    }

    /** Returns null if this version lacks it. */
    private static Method method(String type, String name, Class<?>... parameters) {
        try {
            return Class.forName(type).getMethod(name, parameters);
        } catch (ReflectiveOperationException e) {
            return null;
        }
    }

    private static String draws() {
        return "{\"unseeded\":" + draws(unseeded) + ",\"seeded\":" + draws(seeded) + "}";
    }

    private static String draws(Map<String, Callable<Object>> generators) {
        List<String> members = new ArrayList<>();
        generators.forEach((name, draw) -> {
            try {
                members.add("\"" + name + "\":\"" + draw.call() + "\"");
            } catch (Exception e) {
                throw new IllegalStateException(name, e);
            }
        });
        return "{" + String.join(",", members) + "}";
    }
}
