package fingerprint

import (
	"encoding/base64"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
)

const (
	podName = "web-7d4b9c6f5-x2x9k"
	podUID  = "0b1c5a52-7f0e-4a55-9d4e-6c1f3a1e8b01"
	podIP   = "10.0.0.1"
	// secret is in the values that the tests set, and so must be in nothing that comes out.
	secret   = "hunter2"
	tokenDir = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// fixture is a container as kubelet and containerd would make it, with its volumes on disk.
type fixture struct {
	Input
	t *testing.T
}

func newFixture(t *testing.T) *fixture {
	dir := t.TempDir()
	bind := func(kind mounts.Kind, destination, origin string) mounts.Mount {
		source := filepath.Join(dir, filepath.Base(destination))
		return mounts.Mount{
			Kind: kind, Origin: origin,
			Mount: specs.Mount{Destination: destination, Type: "bind", Source: source, Options: []string{"rbind", "ro"}},
		}
	}
	f := &fixture{t: t, Input: Input{
		Spec: &specs.Spec{
			Root: &specs.Root{Path: "rootfs"},
			Process: &specs.Process{
				Args: []string{"python3", "app.py"}, Cwd: "/app",
				Env:          []string{"PATH=/bin", "HOSTNAME=" + podName, "LOG_LEVEL=info", "PASSWORD=" + secret},
				User:         specs.User{UID: 1000, GID: 1000, AdditionalGids: []uint32{1000, 2000}},
				Capabilities: &specs.LinuxCapabilities{Bounding: []string{"CAP_CHOWN", "CAP_KILL"}},
				Rlimits:      []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Hard: 1024, Soft: 1024}},
				SelinuxLabel: "system_u:system_r:container_t:s0:c1,c2",
			},
			Linux: &specs.Linux{
				CgroupsPath: "/kubepods/" + podUID,
				Namespaces:  []specs.LinuxNamespace{{Type: specs.PIDNamespace}, {Type: specs.NetworkNamespace}},
				Seccomp: &specs.LinuxSeccomp{
					DefaultAction: specs.ActErrno, Syscalls: []specs.LinuxSyscall{{Names: []string{"read"}, Action: specs.ActAllow}},
				},
				Resources: &specs.LinuxResources{
					Memory: &specs.LinuxMemory{Limit: new(int64(1 << 30))},
					CPU:    &specs.LinuxCPU{Shares: new(uint64(102)), Quota: new(int64(50_000)), Period: new(uint64(100_000)), Cpus: "0-1"},
				},
			},
		},
		Mounts: mounts.List{
			bind(mounts.Content, "/config", ""), bind(mounts.Content, "/app.ini", ""), bind(mounts.Content, tokenDir, ""),
			bind(mounts.PodFile, "/etc/hosts", ""), bind(mounts.PodFile, "/etc/resolv.conf", ""),
			bind(mounts.PodFile, "/etc/hostname", ""),
			bind(mounts.Scratch, "/cache", ""), bind(mounts.Persistent, "/data", "pvc-1"), bind(mounts.Image, "/model", "1111"),
		},
		Pod: Pod{
			Name: podName, Namespace: "shop", UID: podUID,
			IPs: []netip.Addr{netip.MustParseAddr(podIP), netip.MustParseAddr("fd00::1")},
		},
		Container: "main", ImageDigest: "sha256:aaaa",
		Node: Node{Architecture: "amd64", PageSize: 4096, CgroupVersion: 2, CPUs: 8},
	}}
	var err error
	f.Settings, err = settings.Container{Name: "main", PerPodEnv: []string{"POD_NAME"}}.Resolve(nil)
	f.check(err)
	f.project("/config", "key", secret)
	f.project(tokenDir, "token", jwt("web", "api", podUID, 1))
	f.write("/app.ini", "debug = false\n")
	f.write("/etc/hosts", "127.0.0.1\tlocalhost\n"+podIP+"\t"+podName+"\nfd00::1\t"+podName+"\n")
	f.write("/etc/resolv.conf", "nameserver 10.96.0.10\n")
	f.write("/etc/hostname", podName)
	return f
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) mount(destination string) *mounts.Mount {
	return &f.Mounts[slices.IndexFunc(f.Mounts, func(m mounts.Mount) bool { return m.Destination == destination })]
}

func (f *fixture) env(entries ...string) { f.Spec.Process.Env = append(f.Spec.Process.Env, entries...) }

func (f *fixture) write(destination, content string) {
	f.check(os.WriteFile(f.mount(destination).Source, []byte(content), 0o600))
}

// project replaces a volume's content as kubelet does: in a directory with a new name, behind the data link.
func (f *fixture) project(destination, name, content string) {
	source := f.mount(destination).Source
	f.check(os.RemoveAll(source))
	f.check(os.Mkdir(source, 0o700))
	data, err := os.MkdirTemp(source, "..2026_")
	f.check(err)
	f.check(os.WriteFile(filepath.Join(data, name), []byte(content), 0o600))
	f.check(os.Symlink(filepath.Base(data), filepath.Join(source, mounts.DataLink)))
	f.check(os.Symlink(filepath.Join(mounts.DataLink, name), filepath.Join(source, name)))
}

func (f *fixture) compute() (Fingerprint, []string) {
	f.t.Helper()
	computed, perPod, err := Compute(f.Input)
	f.check(err)
	var names []string
	for _, id := range perPod {
		names = append(names, id.String())
	}
	return computed, names
}

func jwt(account, audience, uid string, issued int) string {
	claims := fmt.Sprintf(`{"sub":"system:serviceaccount:shop:%s","aud":[%q],"iat":%d,"kubernetes.io":{"pod":{"uid":%q}}}`, account,
		audience, issued, uid)
	return fmt.Sprintf("header.%s.signature%d", base64.RawURLEncoding.EncodeToString([]byte(claims)), issued)
}

// serviceLinks are kubelet's variables for a Service with one named port. address is host and port together.
func serviceLinks(prefix, portName, address string) []string {
	parsed := netip.MustParseAddrPort(address)
	host, port := parsed.Addr().String(), fmt.Sprint(parsed.Port())
	link := prefix + "_PORT_" + port + "_TCP"
	return []string{
		prefix + "_SERVICE_HOST=" + host, prefix + "_SERVICE_PORT=" + port, prefix + "_SERVICE_PORT_" + portName + "=" + port,
		prefix + "_PORT=tcp://" + address,
		link + "=tcp://" + address, link + "_ADDR=" + host, link + "_PORT=" + port, link + "_PROTO=tcp",
	}
}
