package node_test

import (
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// databases are open in each journal mode, in the layer and in an emptyDir. One is still empty, and one is only read.
const databases = `import sqlite3, subprocess
connect = lambda path, query='': sqlite3.connect(f'file:{path}?{query}', uri=True, timeout=0, isolation_level=None, check_same_thread=False)
held = {'/srv/empty.db': connect('/srv/empty.db')}
for folder in '/srv', '/scratch':
    for mode in 'delete', 'wal':
        held[f'{folder}/{mode}.db'] = db = connect(f'{folder}/{mode}.db')
        db.executescript(f'pragma journal_mode={mode}; create table t (n); insert into t values (1)')
reader = connect('/srv/delete.db', 'mode=ro')
connect('/srv/fixed.db').execute('create table t (n)').connection.close()
fixed = connect('/srv/fixed.db', 'immutable=1')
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
    yield subprocess.run([sys.executable, '-c', f'import sqlite3; sqlite3.connect("{path}", timeout=0).execute("begin immediate")'], stderr=-3).returncode
    yield attempt(first, 'insert into t values (4)'), attempt(first, 'commit'), attempt(connect(path), 'select sum(n) from t')
seen = lambda: repr([[path, *use(path, db)] for path, db in held.items()] + [attempt(db, 'select sum(n) from t') for db in (reader, fixed)])`

func TestSQLiteIsWritable(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).setup(databases).mount("empty-dir", "/scratch", nil)
	cold := eval[string](w.source(), "seen()")
	contains(t, cold, "'SQLITE_BUSY'), 1, ([], [], [(7,)])")
	equal(t, "the databases", eval[string](w.clone(), "seen()"), cold)
}

func TestLoaderKnowsItsLibraries(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).setup(`import ctypes, zlib
first = ctypes.CDLL('libz.so.1')
path = next(line.split()[-1] for line in open('/proc/self/maps') if '/libz.so' in line)`)
	const same = "ctypes.CDLL(path, os.RTLD_NOLOAD)._handle == first._handle"
	w.source().check(same)
	w.clone().check(same)
}

func TestFilesWhoseInodeCannotBeRenewedAreRefused(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).setup(`import sqlite3
sqlite3.connect('/srv/a.db').execute('create table t (n)').connection.close()
held = open('/srv/a.db', 'r+b')`)
	w.start().expect(observe.Capture, "Unsupported", `"/srv/a.db"`, "SQLite")
}

func TestSnapshotWithoutNotesIsFitted(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).setup(databases, "import time")
	w.mount("empty-dir", "/scratch", nil)
	w.pod.Annotations[checkpointKey] = "old"
	source := w.source()
	cold := eval[string](source, "seen()")
	w.replaceNotes(nil)
	w.pod.Annotations[restoreFromKey] = "old"
	delete(w.pod.Annotations, checkpointKey)
	now := eval[string](source, "repr(time.monotonic())")
	source.awaitTrue("time.monotonic() > 3 + " + now)

	clone := w.named("a-longer-name-than-before").clone()
	clone.check("time.monotonic() > " + now)
	equal(t, "the databases", eval[string](clone, "seen()"), cold)
	equal(t, "HOSTNAME", eval[string](clone, "subprocess.getoutput('echo $HOSTNAME')"), clone.Pod.Name)
}
