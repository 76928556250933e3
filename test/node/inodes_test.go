package node_test

import (
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// databases are open in each journal mode, in the layer and in an emptyDir. One is still empty, and one is only read.
const databases = `import sqlite3, subprocess
def connect(path, query=''):
    return sqlite3.connect(f'file:{path}?{query}', uri=True, timeout=0, isolation_level=None, check_same_thread=False)
held = {'/tmp/empty.db': connect('/tmp/empty.db')}
for folder in '/tmp', '/scratch':
    for mode in 'delete', 'wal':
        held[f'{folder}/{mode}.db'] = db = connect(f'{folder}/{mode}.db')
        db.executescript(f'pragma journal_mode={mode}; create table t (n); insert into t values (1)')
reader = connect('/tmp/delete.db', 'mode=ro')
connect('/tmp/fixed.db').execute('create table t (n)').connection.close()
fixed = connect('/tmp/fixed.db', 'immutable=1')
def attempt(db, statement):
    try:
        return db.execute(statement).fetchall()
    except sqlite3.Error as error:
        return error.sqlite_errorname
def use(path, first):
    yield attempt(first, 'create table if not exists t (n)'), attempt(first, 'insert into t values (2)')
    second = connect(path)
    yield attempt(first, 'begin immediate'), attempt(second, 'insert into t values (3)')
    second.close() # would drop the first one's locks, if SQLite took them for different files
    rival = f'import sqlite3; sqlite3.connect("{path}", timeout=0).execute("begin immediate")'
    yield subprocess.run([sys.executable, '-c', rival], stderr=subprocess.DEVNULL).returncode
    yield attempt(first, 'insert into t values (4)'), attempt(first, 'commit'), attempt(connect(path), 'select sum(n) from t')
def seen():
    written = [[path, *use(path, db)] for path, db in held.items()]
    return repr(written + [attempt(db, 'select sum(n) from t') for db in (reader, fixed)])`

func TestSQLiteIsWritable(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).setup(databases).mount("empty-dir", "/scratch", nil)
	cold := eval[string](w.source(), "seen()")
	contains(t, cold, "'SQLITE_BUSY'), 1, ([], [], [(7,)])")
	assert.Equal(t, "the databases", eval[string](w.clone(), "seen()"), cold)
}

func TestSQLiteIsWritableInACloneOfAClone(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).setup(databases, loadedLibrary).mount("empty-dir", "/scratch", nil)
	w.pod.Annotations[checkpointKey] = "first"
	cold := eval[string](w.source(), "seen()")
	w.pod.Annotations[restoreFromKey] = "first"
	w.pod.Annotations[checkpointKey] = "second"
	w.clone().expect(observe.Capture, "Captured")
	w.pod.Annotations[restoreFromKey] = "second"
	delete(w.pod.Annotations, checkpointKey)
	clone := w.clone()
	assert.Equal(t, "the databases", eval[string](clone, "seen()"), cold)
	clone.check("loaded_once()")
}

const loadedLibrary = `import ctypes, zlib
first = ctypes.CDLL('libz.so.1')
path = next(line.split()[-1] for line in open('/proc/self/maps') if '/libz.so' in line)
loaded_once = lambda: ctypes.CDLL(path, os.RTLD_NOLOAD)._handle == first._handle`

// The source exits at its thaw, before its dump is searched.
func TestLoaderKnowsItsLibraries(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, "lifecycle: {postCheckpoint: {signal: {name: TERM}}}").setup(loadedLibrary)
	w.source().awaitExit()
	w.clone().check("loaded_once()")
}

// followers compare an open file with what its path leads to.
const followers = `import ctypes, fcntl, logging.handlers, subprocess
log = logging.Logger('log')
log.addHandler(logging.handlers.WatchedFileHandler('/tmp/log'))
log.error('first')
def follow(*options):
    return subprocess.Popen(['tail', '-F', *options, '/tmp/log'], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
tails = [follow(), follow('---disable-inotify', '--sleep-interval=0.05', '--max-unchanged-stats=0')]
for tail in tails:
    tail.stdout.readline()
lock = open('/scratch/lock', 'w')
fcntl.lockf(lock, fcntl.LOCK_EX)
def status():
    kept = ctypes.create_string_buffer(256)
    ctypes.CDLL(None).stat(b'/scratch/lock', kept)
    return kept
at_start = status()
unrelated = (ctypes.c_long * 4)(os.fstat(lock.fileno()).st_dev, os.fstat(lock.fileno()).st_ino, 1, 2)
numbers = list(unrelated)
def seen():
    os.chmod('/tmp/log', 0o644) # makes tail look again
    lines = []
    for line in 'second', 'third':
        log.error(line)
        lines += [tail.stdout.readline() for tail in tails]
    take = 'import fcntl; fcntl.lockf(open("/scratch/lock", "w"), fcntl.LOCK_EX | fcntl.LOCK_NB)'
    rival = subprocess.run([sys.executable, '-c', take], stderr=subprocess.DEVNULL).returncode
    return repr([lines, open('/tmp/log').read(), rival, status()[:16] == at_start[:16], list(unrelated) == numbers])`

func TestOpenFilesAreNotTakenForReplaced(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).setup(followers).mount("empty-dir", "/scratch", nil)
	cold := eval[string](w.source(), "seen()")
	assert.Equal(t, "a cold start", cold,
		`[['second\n', 'second\n', 'third\n', 'third\n'], 'first\nsecond\nthird\n', 1, True, True]`)
	assert.Equal(t, "a clone", eval[string](w.clone(), "seen()"), cold)
}

// lockedMappings locks and maps a file, a deleted file and a memfd. A child tries each lock.
const lockedMappings = `import fcntl, mmap, tempfile
files = [open('/tmp/named', 'w+b'), tempfile.NamedTemporaryFile(delete=False), open(os.memfd_create('m'), 'w+b')]
os.remove(files[1].name)
maps = []
for file in files:
    file.truncate(4096)
    maps.append([mmap.mmap(file.fileno(), 0, access=access) for access in (mmap.ACCESS_WRITE, mmap.ACCESS_READ)])
    fcntl.lockf(file, fcntl.LOCK_EX)
def is_locked(file):
    if (child := os.fork()) == 0:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os._exit(1)
        os._exit(0)
    return os.waitpid(child, 0)[1] != 0
def seen():
    for written, _ in maps:
        written[:1] = b'x'
    return repr([(is_locked(file), read[:1], os.pread(file.fileno(), 1, 0)) for file, (_, read) in zip(files, maps)])`

func TestLocksOnMappedFilesAreKept(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).setup(lockedMappings)
	cold := eval[string](w.source(), "seen()")
	assert.Equal(t, "a cold start", cold, "[(True, b'x', b'x'), (True, b'x', b'x'), (True, b'x', b'x')]")
	assert.Equal(t, "a clone", eval[string](w.clone(), "seen()"), cold)

	w.setup(lockedMappings, "private = mmap.mmap(files[0].fileno(), 0, access=mmap.ACCESS_COPY)")
	w.start().expect(observe.Capture, "Unsupported", `"/tmp/named" is locked, and mapped`)
}

// javaLocks has a log of java.util.logging, and locks the files that are its arguments. It answers with its logs.
const javaLocks = `import java.nio.file.*;
public class Locks {
    static final java.util.List<Object> held = new java.util.ArrayList<>();
    public static void main(String[] files) throws Exception {
        held.add(new java.util.logging.FileHandler("/tmp/log"));
        for (String file : files) held.add(new java.io.RandomAccessFile(file, "rw").getChannel().lock());
        var server = com.sun.net.httpserver.HttpServer.create(new java.net.InetSocketAddress(8080), 0);
        server.createContext("/warm", exchange -> exchange.sendResponseHeaders(200, -1));
        server.createContext("/logs", exchange -> {
            held.add(new java.util.logging.FileHandler("/tmp/log"));
            exchange.sendResponseHeaders(200, 0);
            exchange.getResponseBody().write(Files.list(Path.of("/tmp")).sorted().toList().toString().getBytes());
            exchange.close();
        });
        server.start();
    }
}`

func TestJVMWithFileLocks(t *testing.T) {
	t.Parallel()
	const script = `echo "$0" > /tmp/Locks.java; exec java -Xmx128m -XX:TieredStopAtLevel=1 /tmp/Locks.java "$@"`
	w := runtimeWorkload(t, testenv.JavaImage, "sh", "-ec", script, javaLocks)
	cold, err := httpGet("/logs")(t.Context(), w.source().server)
	assert.Must(t, err)
	contains(t, cold, "/tmp/log.1.lck")
	got, err := httpGet("/logs")(t.Context(), w.clone().server)
	assert.Must(t, err)
	assert.Equal(t, "the logs", got, cold)

	w.container.Command = append(w.container.Command, "/tmp/write.lock")
	w.start().expect(observe.Capture, "Unsupported", `a JVM holds a lock on "/tmp/write.lock"`)
}

func TestFilesWhoseInodeCannotBeRenewedAreRefused(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).setup(`import sqlite3
sqlite3.connect('/tmp/a.db').execute('create table t (n)').connection.close()
held = open('/tmp/a.db', 'r+b')`)
	w.start().expect(observe.Capture, "Unsupported", `"/tmp/a.db"`, "SQLite")
}

func TestSnapshotWithoutNotesIsFitted(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, "perPodEnv: [POD]").setup(databases, loadedLibrary, "import time")
	w.mount("empty-dir", "/scratch", nil).env("POD", "$(name)")
	w.pod.Annotations[checkpointKey] = "old"
	source := w.source()
	cold := eval[string](source, "seen()")
	w.replaceImage("edits.json", nil)
	w.pod.Annotations[restoreFromKey] = "old"
	delete(w.pod.Annotations, checkpointKey)
	now := eval[string](source, "repr(time.monotonic())")
	source.awaitTrue("time.monotonic() > 3 + " + now)

	clone := w.named("a-longer-name-than-before").clone()
	clone.check("time.monotonic() > " + now)
	assert.Equal(t, "the databases", eval[string](clone, "seen()"), cold)
	assert.Equal(t, "the variables", eval[string](clone, "subprocess.getoutput('echo $HOSTNAME $POD')"),
		clone.Pod.Name+" "+clone.Pod.Name)
	clone.check("loaded_once()")
}
