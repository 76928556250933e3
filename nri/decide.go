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
	chosen, mistake := d.readRequest(&p, pod.GetAnnotations())
	if p.Shared = d.sharer != nil; p.Request.RestoreFrom != nil {
		p.Owner = d.cluster.Owner(p.Pod.Namespace, p.Request.RestoreFrom.Name)
	}
	p.Hint = cmp.Or(podspec.Hints(pod.GetLabels(), declared)...)
	// Settings that are sound are kept beside a mistake elsewhere, so that the application is still released.
	var err error
	if p.Settings, err = chosen.Resolve(p.Ports); err != nil {
		p.Settings = defaultSettings(p.Container)
	}
	if mistake = cmp.Or(mistake, err); mistake != nil {
		p.Refusal = new(settings.Outcome(mistake))
	}
	if p.Refusal = cmp.Or(p.Refusal, d.disabled()); declared != nil {
		addDeclared(&p, declared)
	}
	d.addFacts(&p, pod, container)
	return p
}

func defaultSettings(container string) settings.Container {
	settings, _ := settings.Container{Name: container}.Resolve(nil) // the defaults are valid
	return settings
}

// readRequest fills in what the annotations ask for, and returns the container's settings.
func (d *daemon) readRequest(p *record.Plan, annotations map[string]string) (own settings.Container, mistake error) {
	if p.Request, mistake = settings.Parse(annotations); mistake != nil {
		p.Request, _ = settings.Parse(map[string]string{settings.AnnotationContainers: annotations[settings.AnnotationContainers]})
	}
	listed, source := p.Request.Containers, p.Request.RestoreFrom
	own.Name = p.Container
	saved := false // whether the settings are a snapshot's
	if len(listed) == 0 && source != nil {
		for _, s := range d.named(p.Pod.Namespace, source.Name) {
			switch source.Container {
			case "":
				listed, saved = append(listed, s.Settings), true
			case s.Container:
				own, own.Name, saved = s.Settings, p.Container, true
			}
		}
	}
	for _, settings := range listed {
		if p.Selected = append(p.Selected, settings.Name); settings.Name == p.Container {
			own = settings
		}
	}

	spec, inherited, err := d.lifecycles().For(p.Request)
	p.Lifecycle = fingerprint.LifecycleSpec(spec)
	switch {
	case saved && p.Request.Lifecycle == "":
		return own, mistake
	case saved && err == nil:
		own = settings.Container{Name: p.Container}
	}
	if p.Bystander() {
		return own, mistake
	}
	return own.Over(inherited), cmp.Or(mistake, err)
}

// addDeclared adds what only the API server knows.
func addDeclared(p *record.Plan, pod *corev1.Pod) {
	present := podspec.Names(pod)
	if err := p.Request.CheckContainers(present); err != nil {
		p.Refusal = new(settings.Outcome(err))
	}
	// Names that were taken from a snapshot need not be this pod's.
	p.Selected = slices.DeleteFunc(slices.Clone(p.Selected), func(name string) bool { return !slices.Contains(present, name) })
	if len(p.Selected) == 0 {
		p.Selected = []string{p.Request.Default(present)}
	}
	if p.Bystander() {
		p.Settings = defaultSettings(p.Container)
	}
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
