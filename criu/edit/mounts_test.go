package edit

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/mnt"

	"github.com/rekindle-dev/rekindle/criu/image/imagetest"
)

func skeletonOf(t *testing.T, entries ...tar.Header) skeleton {
	t.Helper()
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	out := tar.NewWriter(zipped)
	var err error
	for _, h := range entries {
		err = errors.Join(err, out.WriteHeader(&h))
		_, writeErr := out.Write(make([]byte, h.Size))
		err = errors.Join(err, writeErr)
	}
	dir := t.TempDir()
	imagetest.Must(t, err)
	imagetest.Must(t, out.Close())
	imagetest.Must(t, zipped.Close())
	imagetest.PutFile(t, dir, "tmpfs-dev-7.tar.gz.img", archive.String())
	return readSkeleton(dir, &mnt.MntEntry{Fstype: new(uint32(mnt.Fstype_TMPFS)), Root: new("/"), RootDev: new(uint32(7))})
}

func TestOnlyNamesInTheRootAreASkeleton(t *testing.T) {
	root := tar.Header{Name: "./", Typeflag: tar.TypeDir}
	file := func(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeReg} }
	crowd := []tar.Header{root}
	for i := range maxSkeleton {
		crowd = append(crowd, file(fmt.Sprint(i)))
	}
	if got := skeletonOf(t, root, file("./log"), tar.Header{Name: "./pts/", Typeflag: tar.TypeDir}); len(got) != 3 {
		t.Errorf("a root and two names give %d entries", len(got))
	}
	for name, entries := range map[string][]tar.Header{
		"data":           {root, {Name: "./log", Typeflag: tar.TypeReg, Size: 1}},
		"a hard link":    {root, file("./a"), {Name: "./b", Typeflag: tar.TypeLink, Linkname: "./a"}},
		"a nested name":  {root, file("./net/tun")},
		"a way out":      {root, file("../out")},
		"the parent":     {root, {Name: "..", Typeflag: tar.TypeDir}},
		"a rooted name":  {root, file("/out")},
		"no root":        {file("./log")},
		"a second root":  {root, root},
		"a link as root": {{Name: ".", Typeflag: tar.TypeSymlink, Linkname: "/"}},
		"too many names": crowd,
	} {
		if got := skeletonOf(t, entries...); got != nil {
			t.Errorf("an archive with %s gives %d entries, and is not left to CRIU", name, len(got))
		}
	}
}

func TestSkeletonFollowsNoLink(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside")
	if err := os.WriteFile(outside, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	content := skeletonOf(t, tar.Header{Name: ".", Typeflag: tar.TypeDir},
		tar.Header{Name: "twice", Typeflag: tar.TypeSymlink, Linkname: outside},
		tar.Header{Name: "twice", Typeflag: tar.TypeReg, Mode: 0o777})
	if err := content.fill(t.TempDir()); !errors.Is(err, os.ErrExist) {
		t.Errorf("a name that comes twice gives %v", err)
	}
	if info, err := os.Stat(outside); err != nil || info.Mode() != 0o600 {
		t.Errorf("the link's target is now %v (%v)", info, err)
	}
}
