package fingerprint

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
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
		add(b, "mount "+m.Destination, description)
		switch source := SourceOf(m.Destination); {
		case m.Kind == mounts.Image:
			add(b, source, m.Origin)
		case m.Kind == mounts.Host, m.Kind == mounts.Persistent:
			// Two workloads that differ only in their data must not stand in for each other unasked.
			addAutomatic(b, source, m.Origin)
		case m.Kind == mounts.Content:
			b.addContent(m)
		case isNameService(m):
			b.addNameService(m)
		}
	}
}

// ChangedContent names the volumes whose content is no longer what it was when f was computed.
func (f Fingerprint) ChangedContent(mounts mounts.List, pod Pod) (Differences, error) {
	b := &builder{pod: pod, parts: Fingerprint{}}
	var changed Differences
	for _, m := range mounts {
		name := Content(m.Destination)
		recorded, compared := f[name]
		switch {
		case !compared:
			continue
		case isNameService(m):
			b.addNameService(m)
		default:
			b.addContent(m)
		}
		if b.parts[name] != recorded {
			changed = append(changed, name)
		}
	}
	return changed, b.err
}

func (b *builder) addContent(m mounts.Mount) {
	name, sum := Content(m.Destination), sha256.New()
	err := eachFile(m, func(file string, mode fs.FileMode, content string) {
		if token, ok := parseToken(content); ok && token.Kubernetes.Pod.UID == b.pod.UID {
			content = token.lastingClaims()
			if !b.pod.Declared {
				b.serviceAccount = token.serviceAccount()
			}
		} else {
			b.checkPerPod(name, content)
		}
		fmt.Fprintf(sum, "%q %o %d\n%s", file, mode.Perm(), len(content), content)
	})
	if err != nil {
		b.fail(fmt.Errorf("read the volume at %q: %w", m.Destination, err))
	}
	b.parts[name] = Part{Digest: hex.EncodeToString(sum.Sum(nil))}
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
		info, statErr := entry.Info()
		data, readErr := os.ReadFile(path)
		if err := errors.Join(statErr, readErr); err != nil {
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
