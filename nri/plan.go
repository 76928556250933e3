package nri

import (
	"net"
	"net/netip"
	"slices"

	"github.com/containerd/nri/pkg/api"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/nri/cri"
	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/nri/worker"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Kubelet puts these annotations on each container that it creates.
const (
	kubeletHash         = "io.kubernetes.container.hash"
	kubeletRestartCount = "io.kubernetes.container.restartCount"
)

func podRef(pod *api.PodSandbox) kube.PodRef {
	return kube.PodRef{Namespace: pod.GetNamespace(), Name: pod.GetName(), UID: pod.GetUid()}
}

// newPlan decides what becomes of a container. declared is the API server's pod, or nil.
func (n *Plugin) newPlan(pod *api.PodSandbox, container *api.Container, declared *corev1.Pod) record.Plan {
	cluster := n.Workers.Cluster
	var keysErr error
	if n.Workers.Sharer != nil {
		keysErr = n.Workers.Sharer.ApplyKeys()
	}
	ports := settings.Ports(container.GetAnnotations())
	sources := settings.Sources{
		Annotations: pod.GetAnnotations(), Lifecycles: cluster.Lifecycles(), Containers: podspec.Names(declared),
		Saved: func(name string) []settings.Container { return n.savedSettings(pod.GetNamespace(), name) },
	}
	choice := sources.Choose(container.GetName(), ports)
	p := record.Plan{
		ContainerID: container.GetId(), SandboxID: pod.GetId(), Container: container.GetName(), Ports: ports,
		Image: snapshot.Image{Name: container.GetImage().GetName(), ConfigDigest: container.GetImage().GetConfigDigest()},
		Pod:   n.describePod(pod), NodeName: n.Workers.Config.Node(), Node: n.Machine, Shared: n.Workers.Sharer != nil,
		Request: choice.Request, Selected: choice.Selected, Settings: choice.Settings,
		Lifecycle: fingerprint.LifecycleSpec(choice.Lifecycle), Refusal: cluster.Disabled(),
	}
	if keysErr != nil {
		p.Refusal = new(reason.NotPrepared.Because("the node could not remove the copies of a retired key: %v", keysErr))
	}
	if choice.Mistake != nil {
		p.Refusal = new(settings.Outcome(choice.Mistake))
	}
	if source := p.Request.RestoreFrom; source != nil {
		p.Owner = cluster.Owner(p.Pod.Namespace, source.Name)
	}

	if declared != nil {
		addDeclared(&p, declared)
	} else {
		p.Facts.Unseen = cluster.Configured()
		p.Facts.Job = podspec.DoesJob(pod.GetLabels(), pod.GetAnnotations())
		p.Pod.Ordinal = podspec.Ordinal(pod.GetLabels(), pod.GetAnnotations(), "")
	}
	if hints := podspec.Hints(pod.GetLabels(), declared); len(hints) > 0 && p.Bakes() {
		p.Hint = hints[len(hints)-1]
		p.Request.RestartedAt = ""
	} else if len(hints) > 0 {
		p.Hint = hints[0]
	}
	var confirmed bool
	p.Revoked, confirmed = cluster.Revocations(p.Pod.Namespace)
	p.Facts.Unconfirmed = !confirmed && (p.Request.Mode == settings.ModeAuto || p.Request.RestoreFrom != nil)
	p.Facts.FromKubelet = container.GetAnnotations()[kubeletHash] != ""
	restarts := container.GetAnnotations()[kubeletRestartCount]
	p.Facts.Restarted = restarts != "" && restarts != "0" || n.Workers.HadContainer(podRef(pod), p.Container, p.ContainerID)
	if namespace := cluster.Namespace(p.Pod.Namespace); namespace != nil {
		p.Facts.NamespaceUID = string(namespace.UID)
		p.Facts.NamespaceCreated = namespace.CreationTimestamp.Time
	}
	return p
}

// addDeclared adds what only the API server knows.
func addDeclared(p *record.Plan, pod *corev1.Pod) {
	container, longRunning := podspec.Find(pod, p.Container)
	if !longRunning {
		p.Init = true
		return
	}
	p.Facts = container.Facts(p.Settings)
	p.Pod.Declared = true
	p.Pod.ServiceAccount = pod.Spec.ServiceAccountName
	p.Pod.SharesCPUs = container.SharesCPUs()
	p.Pod.Derived = p.Facts.PerPod
	p.Pod.Inputs = container.Inputs()
	p.Pod.Ordinal = podspec.QualifiedOrdinal(pod)
}

// savedSettings returns those in the snapshots of a name that the node has, or is about to.
func (n *Plugin) savedSettings(namespace, name string) (saved []settings.Container) {
	var snapshots []store.Snapshot
	if n.Workers.Sharer != nil {
		snapshots = n.Workers.Sharer.Incoming(namespace) // first, or one that arrives now would be in neither list
	}
	stored, err := n.Workers.Store.In(namespace)
	worker.LogFailure("list snapshots", err)
	for _, snap := range store.Named(append(snapshots, stored...), name, n.Workers.Cluster.Owner(namespace, name)) {
		saved = append(saved, snap.Settings)
	}
	return saved
}

func (n *Plugin) describePod(pod *api.PodSandbox) fingerprint.Pod {
	described := fingerprint.Pod{Name: pod.GetName(), Namespace: pod.GetNamespace(), UID: pod.GetUid()}
	isNetwork := func(namespace *api.LinuxNamespace) bool { return namespace.GetType() == "network" }
	described.HostNetwork = !slices.ContainsFunc(pod.GetLinux().GetNamespaces(), isNetwork)
	if described.HostNetwork {
		described.IPs = n.nodeIPs()
	}
	described.IPs = append(described.IPs, cri.ParseIPs(pod.GetIps())...)
	return described
}

// nodeIPs takes the machine's first address where there is no Node to ask.
func (n *Plugin) nodeIPs() []netip.Addr {
	if ips := n.Workers.Cluster.NodeIPs(); len(ips) > 0 {
		return ips
	}
	addrs, err := net.InterfaceAddrs()
	worker.LogFailure("list the node's addresses", err)
	for _, addr := range addrs {
		prefix, err := netip.ParsePrefix(addr.String())
		if err == nil && prefix.Addr().IsGlobalUnicast() {
			return []netip.Addr{prefix.Addr()}
		}
	}
	return nil
}
