package fingerprint

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
)

func (b *builder) addMounts(list mounts.List) {
	for _, m := range list {
		options := slices.DeleteFunc(slices.Clone(m.Options), func(o string) bool { return strings.HasPrefix(o, "context=") })
		description := append([]string{string(m.Kind), m.Type}, sorted(options)...)
		add(b, "mount:"+ID(m.Destination), description)
		switch {
		case m.Kind == mounts.Image:
			add(b, SourceOf(m.Destination), m.Origin)
		case m.Kind == mounts.Host, m.Kind == mounts.Persistent:
			// Two workloads that differ only in their data must not stand in for each other unasked.
			b.parts[SourceOf(m.Destination)] = AutomaticPart(m.Origin)
		case m.Kind == mounts.Content:
			b.addContent(m)
		case isNameService(m):
			b.addNameService(m)
		}
	}
}

// ChangedContent names the volumes whose content is no longer what it was when f was computed.
func (f Fingerprint) ChangedContent(list mounts.List, pod Pod) (Differences, error) {
	b := &builder{pod: pod, parts: Fingerprint{}}
	var changed Differences
	for _, m := range list {
		id := Content(m.Destination)
		if _, compared := f[id]; !compared {
			continue
		}
		b.addMounts(mounts.List{m})
		if b.parts[id] != f[id] {
			changed = append(changed, id.String())
		}
	}
	return changed, b.err
}

func (b *builder) addContent(m mounts.Mount) {
	id := Content(m.Destination)
	sum := sha256.New()
	err := eachFile(m, func(file string, mode fs.FileMode, content string) {
		if token, ok := b.pod.ownToken(content); ok {
			content = token.lastingClaims()
			if !b.pod.Declared {
				b.serviceAccount = token.serviceAccount()
			}
		} else {
			b.checkPerPod(id, content)
		}
		fmt.Fprintf(sum, "%q %o %d\n%s", file, mode.Perm(), len(content), content)
	})
	if err != nil {
		b.fail(fmt.Errorf("read the volume at %q: %w", m.Destination, err))
	}
	b.parts[id] = Part{Digest: hex.EncodeToString(sum.Sum(nil))}
}

// eachFile reads a volume of kubelet's. A name begins with a slash, or is "" for a mount of one file.
func eachFile(m mounts.Mount, use func(name string, mode fs.FileMode, content string)) error {
	// Kubelet keeps the files behind this link, in a directory named by the time. A subPath has none.
	root, err := filepath.EvalSymlinks(filepath.Join(m.Source, mounts.DataLink))
	if err != nil {
		root = m.Source
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		use(strings.TrimPrefix(path, root), info.Mode(), string(data))
		return nil
	})
}

func isNameService(m mounts.Mount) bool {
	return m.Kind == mounts.PodFile && (m.Destination == "/etc/hosts" || m.Destination == "/etc/resolv.conf")
}

// addNameService covers hostAliases and dnsConfig, which resolvers cache.
func (b *builder) addNameService(m mounts.Mount) {
	data, err := os.ReadFile(m.Source)
	b.fail(err)
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(string(data))), func(line string) bool {
		first, _, _ := strings.Cut(line, "\t")
		addr, err := netip.ParseAddr(first)
		return err == nil && !b.pod.HostNetwork && slices.Contains(b.pod.IPs, addr)
	})
	add(b, Content(m.Destination), lines)
}
