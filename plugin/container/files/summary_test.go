package files

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var roomy = Limits{Entries: 1000, Bytes: 1 << 30}

func model(t *testing.T) tree {
	d := newTree(t)
	must(t, d.write("shards/0", "weights"), d.write("shards/1", ""), os.Symlink("shards/0", d.at("latest")))
	return d
}

func summaries(t *testing.T, d tree) (metadata, content Summary) {
	t.Helper()
	metadata, metadataErr := SummarizeMetadata(t.Context(), Tree{Source: string(d)}, roomy.Entries)
	content, contentErr := SummarizeContent(t.Context(), Tree{Source: string(d)}, roomy)
	must(t, metadataErr, contentErr)
	return metadata, content
}

// keepingTimes changes a file as `cp -p` and `rsync -t` do.
func keepingTimes(d tree, name string, change func() error) error {
	before, err := os.Stat(d.at(name))
	if err != nil {
		return err
	}
	return errors.Join(change(), os.Chtimes(d.at(name), time.Time{}, before.ModTime()))
}

func TestEveryChangeShowsInBothSummaries(t *testing.T) {
	for name, change := range map[string]func(d tree) error{
		"rewritten with the same size and time": func(d tree) error {
			return keepingTimes(d, "shards/0", func() error { return d.write("shards/0", "WEIGHTS") })
		},
		"replaced with the same size and time": func(d tree) error {
			return keepingTimes(d, "shards/0", func() error {
				return errors.Join(d.write("new", "WEIGHTS"), os.Rename(d.at("new"), d.at("shards/0")))
			})
		},
		"added":           func(d tree) error { return d.write("shards/2", "") },
		"removed":         func(d tree) error { return os.Remove(d.at("shards/1")) },
		"renamed":         func(d tree) error { return os.Rename(d.at("shards/1"), d.at("shards/2")) },
		"a new directory": func(d tree) error { return d.mkdir("shards/more") },
		"another mode":    func(d tree) error { return os.Chmod(d.at("shards/0"), 0o600) },
		"another owner":   func(d tree) error { return os.Chown(d.at("shards"), 7, 7) },
		"another target": func(d tree) error {
			return errors.Join(os.Remove(d.at("latest")), os.Symlink("shards/1", d.at("latest")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := model(t)
			metadata, content := summaries(t, d)
			must(t, change(d))
			changedMetadata, changedContent := summaries(t, d)
			if changedMetadata.Digest == metadata.Digest || changedContent.Digest == content.Digest {
				t.Errorf("metadata %v to %v, content %v to %v", metadata, changedMetadata, content, changedContent)
			}
		})
	}
}

func TestWhatLeavesNothingBehindDoesNotShow(t *testing.T) {
	d := model(t)
	metadata, content := summaries(t, d)
	listener, err := net.Listen("unix", d.at("socket"))
	must(t, err, d.write("temporary", "x"), os.Remove(d.at("temporary")))
	defer listener.Close()
	laterMetadata, laterContent := summaries(t, d)
	if laterMetadata.Digest != metadata.Digest || laterContent.Digest != content.Digest || metadata.Empty {
		t.Errorf("metadata %v to %v, content %v to %v", metadata, laterMetadata, content, laterContent)
	}
	if metadata.HasSocket || !laterMetadata.HasSocket {
		t.Errorf("the socket is not noted: %v to %v", metadata, laterMetadata)
	}
	if empty, _ := summaries(t, newTree(t)); !empty.Empty {
		t.Errorf("an empty directory gives %v", empty)
	}
}

func TestCopiesHaveTheSameContent(t *testing.T) {
	// As kubelet's writer lays them out, which secret drivers use too.
	written := func(directory, secret string) (metadata, content Summary) {
		d := newTree(t)
		must(t, d.write(directory+"/key", secret), os.Symlink(directory, d.at("..data")), os.Symlink("..data/key", d.at("key")))
		return summaries(t, d)
	}
	firstMetadata, first := written("..2026_01", "a")
	secondMetadata, second := written("..2026_02", "a")
	_, other := written("..2026_01", "b")
	if first.Digest != second.Digest || first.Digest == other.Digest || firstMetadata.Digest == secondMetadata.Digest {
		t.Errorf("equal secrets give %v and %v, and another %v", first, second, other)
	}
}

func TestSummaryOfOneFile(t *testing.T) {
	d := model(t)
	file := tree(d.at("shards/0"))
	metadata, content := summaries(t, file)
	must(t, d.write("shards/0", "WEIGHTS"))
	changedMetadata, changedContent := summaries(t, file)
	if changedMetadata.Digest == metadata.Digest || changedContent.Digest == content.Digest || content.Empty {
		t.Errorf("metadata %v to %v, content %v to %v", metadata, changedMetadata, content, changedContent)
	}
}

func TestSummaryFollowsNoLinkAndOpensNoPipe(t *testing.T) {
	d, outside := newTree(t), model(t)
	must(t, os.Symlink(string(outside), d.at("out")), unix.Mkfifo(d.at("pipe"), 0o600))
	_, before := summaries(t, d)
	must(t, outside.write("more", "x"))
	if _, after := summaries(t, d); after.Digest != before.Digest {
		t.Error("a change outside the tree shows in it")
	}
}

func TestWhatCannotBeSummarized(t *testing.T) {
	many, kernel, huge := newTree(t), newTree(t), newTree(t)
	for i := range 11 {
		must(t, many.write(fmt.Sprint("directory-", i%2, "/", i), ""))
	}
	must(t, kernel.mkdir("proc"), huge.sparse("file", 1<<40, 0))
	mount(t, "proc", kernel.at("proc"), 0, "")
	for says, d := range map[string]tree{"over 12 entries": many, "the kernel's state": kernel, "over 1024 MiB": huge} {
		_, err := SummarizeContent(t.Context(), Tree{Source: string(d)}, Limits{Entries: 12, Bytes: 1 << 30})
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
	_, err := SummarizeMetadata(t.Context(), Tree{Source: string(many)}, 13)
	must(t, err)
}

func TestMountPointsDoNotShow(t *testing.T) {
	d := newTree(t)
	mounted := Tree{Source: string(d), MountPoints: []string{"secrets/kubernetes.io/serviceaccount", "app.conf"}}
	before, err := SummarizeContent(t.Context(), mounted, roomy)
	must(t, err, os.MkdirAll(d.at(mounted.MountPoints[0]), 0o755), d.write("app.conf", ""))
	after, err := SummarizeContent(t.Context(), mounted, roomy)
	if err != nil || after.Digest != before.Digest || !after.Empty {
		t.Errorf("%v became %v, %v", before, after, err)
	}
	must(t, d.write("secrets/own", "x"))
	if beside, err := SummarizeContent(t.Context(), mounted, roomy); err != nil || beside.Digest == before.Digest || beside.Empty {
		t.Errorf("a file beside a mount point gives %v, %v", beside, err)
	}
}
