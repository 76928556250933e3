package nri

import (
	"cmp"
	"net"
	"net/netip"
	"slices"

	"github.com/containerd/nri/pkg/api"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/nri/cri"
	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

func podRef(pod *api.PodSandbox) kube.PodRef {
	return kube.PodRef{Namespace: pod.GetNamespace(), Name: pod.GetName(), UID: pod.GetUid()}
}

// newPlan decides what becomes of a container. declared is the API server's pod, or nil.
func (d *daemon) newPlan(pod *api.PodSandbox, container *api.Container, declared *corev1.Pod) record.Plan {
	p := record.Plan{
		ContainerID: container.GetId(), SandboxID: pod.GetId(), Container: container.GetName(),
		Pod: d.describePod(pod), NodeName: d.nodeName, Node: d.node, Ports: settings.Ports(container.GetAnnotations()),
		Image: snapshot.Image{Name: container.GetImage().GetName(), ConfigDigest: container.GetImage().GetConfigDigest()},
	}
	choice := settings.Sources{
		Annotations: pod.GetAnnotations(), Lifecycles: d.cluster.Lifecycles(), Containers: podspec.Names(declared),
		Saved: func(name string) (saved []settings.Container) {
			for _, s := range d.named(pod.GetNamespace(), name) {
				saved = append(saved, s.Settings)
			}
			return saved
		},
	}.Choose(p.Container, p.Ports)
	p.Request, p.Selected, p.Settings = choice.Request, choice.Selected, choice.Settings
	p.Lifecycle = fingerprint.LifecycleSpec(choice.Lifecycle)
	if p.Shared = d.sharer != nil; p.Request.RestoreFrom != nil {
		p.Owner = d.cluster.Owner(p.Pod.Namespace, p.Request.RestoreFrom.Name)
	}
	p.Hint = cmp.Or(podspec.Hints(pod.GetLabels(), declared)...)
	if choice.Mistake != nil {
		p.Refusal = new(settings.Outcome(choice.Mistake))
	}
	if p.Refusal = cmp.Or(p.Refusal, d.cluster.Disabled()); declared != nil {
		addDeclared(&p, declared)
	}
	d.addFacts(&p, pod, container)
	return p
}

// addDeclared adds what only the API server knows.
func addDeclared(p *record.Plan, pod *corev1.Pod) {
	p.Pod.Declared, p.Pod.ServiceAccount = true, pod.Spec.ServiceAccountName
	if container, ok := podspec.Find(pod, p.Container); ok {
		unseen := p.Facts.Unseen // a pod that comes late does not change how its container was started
		p.Facts = container.Facts(p.Settings)
		p.Facts.Unseen = unseen
		p.Pod.Derived, p.Pod.Inputs = p.Facts.PerPod, container.Inputs()
		p.Pod.Ordinal = podspec.Ordinal(pod.Labels, pod.Annotations, pod.Spec.Hostname)
	} else {
		p.Refusal = new(reason.NotRequested.Because("an init container runs as always"))
	}
}

func isInit(p record.Plan) bool { return p.Refusal != nil && p.Refusal.Reason == reason.NotRequested }

func (d *daemon) describePod(pod *api.PodSandbox) fingerprint.Pod {
	described := fingerprint.Pod{Name: pod.GetName(), Namespace: pod.GetNamespace(), UID: pod.GetUid()}
	described.HostNetwork = !slices.ContainsFunc(pod.GetLinux().GetNamespaces(), func(ns *api.LinuxNamespace) bool { return ns.GetType() == "network" })
	if described.HostNetwork {
		described.IPs = d.nodeIPs()
	}
	described.IPs = append(described.IPs, cri.ParseIPs(pod.GetIps())...)
	return described
}

// nodeIPs takes the machine's first address where there is no Node to ask.
func (d *daemon) nodeIPs() []netip.Addr {
	if ips := d.cluster.NodeIPs(); len(ips) > 0 {
		return ips
	}
	addrs, err := net.InterfaceAddrs()
	logFailure("list the node's addresses", err)
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			return []netip.Addr{prefix.Addr()}
		}
	}
	return nil
}
