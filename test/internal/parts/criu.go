package parts

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/debian"
)

// launcher lets the folder lie anywhere, which a path to the loader inside the program would not.
const launcher = `#!/bin/sh
# Runs CRIU with its own libraries, all of one release even if an upgrade moves a link meanwhile.
# Before a restore, runc starts CRIU just to ask for its version. Only that request comes on another descriptor than 3.
# It takes bash to reach one above 9. A socket that is closed unread is reset.
if [ -n "$REKINDLE_CRIU_REPLY" ] && [ "$1" = swrk ] && [ "$2" != 3 ] && [ -x /bin/bash ]; then
	exec /bin/bash --norc -c 'printf "$REKINDLE_CRIU_REPLY" >&"$0"; read -r -u "$0"; exit 0' "$2"
fi
lib=${0%/*}/lib
case $lib in
/proc/*) ;; # in a container, whose root has no other path
*) cd -P -- "$lib" && lib=$PWD && cd -- "$OLDPWD" || exit ;;
esac
# CRIU needs GNU tar, and k3s puts BusyBox first.
PATH=/usr/bin:/bin:$PATH
exec "$lib/ld.so" --inhibit-cache --library-path "$lib" --argv0 criu "$lib/criu" "$@"
`

// GetCRIU returns a folder with Debian's CRIU in criu/, and what must come with it in licenses/.
func GetCRIU(ctx context.Context, arch string) (string, error) {
	selection := debian.Selection{Suite: runtimeSuite, Arch: arch, Packages: []string{criuPackage, "base-files"}}
	return cache.Entry{
		Name:   "criu-" + arch,
		Inputs: []string{selection.String(), launcher},
		Doing:  "fetching CRIU for " + arch + " from Debian",
		Fill: func(ctx context.Context, draft cache.Draft) error {
			root := filepath.Join(draft.Scratch, "root")
			lib := filepath.Join(draft.Dir, "criu", "lib")
			if err := selection.Unpack(ctx, root, draft.Scratch); err != nil {
				return err
			}
			loaders, _ := filepath.Glob(filepath.Join(root, "usr/lib/*-linux-gnu*/ld-linux*.so.*"))
			if len(loaders) != 1 {
				return fmt.Errorf("want one dynamic loader among the packages, found %q", loaders)
			}
			return errors.Join(
				CopyFile(loaders[0], filepath.Join(lib, "ld.so"), 0o755),
				copyWithLibraries(filepath.Join(root, "usr/sbin/criu"), filepath.Dir(loaders[0]), lib),
				os.WriteFile(filepath.Join(draft.Dir, "criu", "criu"), []byte(launcher), 0o755),
				copyLicences(root, draft.Scratch, filepath.Join(draft.Dir, "licenses", "criu")),
			)
		},
	}.Get(ctx)
}

func copyWithLibraries(object, libraries, to string) error {
	target := filepath.Join(to, filepath.Base(object))
	if _, err := os.Stat(target); err == nil || strings.HasPrefix(filepath.Base(object), "ld-linux") {
		return nil
	}
	f, err := elf.Open(object)
	if err != nil {
		return err
	}
	defer f.Close()
	needed, err := f.ImportedLibraries()
	err = errors.Join(err, CopyFile(object, target, 0o644))
	for _, library := range needed {
		err = errors.Join(err, copyWithLibraries(filepath.Join(libraries, library), libraries, to))
	}
	return err
}

func copyLicences(root, scratch, to string) (err error) {
	notices, _ := filepath.Glob(filepath.Join(root, "usr/share/doc/*/copyright"))
	for _, notice := range notices {
		err = errors.Join(err, CopyFile(notice, filepath.Join(to, filepath.Base(filepath.Dir(notice))+".copyright"), 0o644))
	}
	texts, _ := filepath.Glob(filepath.Join(root, "usr/share/common-licenses/*"))
	for _, text := range texts {
		err = errors.Join(err, CopyFile(text, filepath.Join(to, "common-licenses", filepath.Base(text)), 0o644))
	}
	sources := "CRIU and its libraries are unmodified files of these Debian packages.\n" +
		"Debian's archive and its snapshots have the source of each version.\n\n"
	for _, archive := range debian.Archives(scratch) {
		sources += strings.ReplaceAll(filepath.Base(archive), "%3a", ":") + "\n"
	}
	return errors.Join(err, os.WriteFile(filepath.Join(to, "SOURCES"), []byte(sources), 0o644))
}

// CopyFile follows a symlink, and makes the target's folder.
func CopyFile(source, target string, mode os.FileMode) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	return os.WriteFile(target, content, mode)
}
