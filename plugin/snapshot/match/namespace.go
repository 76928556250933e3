package match

import (
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// clockSkew is what a node's clock may be behind the API server's, before a snapshot counts as older than its namespace.
const clockSkew = 2 * time.Second

func recordNamespace(c Container, e *snapshot.Evidence) {
	e.NamespaceUID = c.NamespaceUID
	e.ServiceAccountUID = fingerprint.ServiceAccountUID(c.Mounts, c.Pod)
}

// recheckNamespace is for a container that an earlier release created, and so has no evidence from its create.
func recheckNamespace(c Container, e *snapshot.Evidence) {
	if !e.Recorded {
		recordNamespace(c, e)
	}
}

func judgeNamespace(c Container, e snapshot.Evidence) []Obstacle {
	if !e.Recorded || !c.Declared || c.Static || e.NamespaceUID != "" || e.ServiceAccountUID != "" {
		return nil
	}
	return []Obstacle{obstacle(reason.PodUnknown, "the node cannot tell the pod's namespace from an earlier one of that name; "+
		"let nodes watch namespaces, as the chart and install/cluster/rbac.yaml do, or mount the service account's token")}
}

// compareNamespace keeps a namespace that is made again from inheriting the memory of the last one.
func compareNamespace(c Container, own snapshot.Evidence, s snapshot.Manifest) fingerprint.Differences {
	if Outlived(s, own.NamespaceUID, c.NamespaceCreated) {
		return fingerprint.Differences{"the namespace, which was made again,"}
	}
	theirs := s.Evidence
	// An earlier release captured the source, or created it.
	if theirs == nil || !theirs.Recorded && theirs.NamespaceUID == "" && theirs.ServiceAccountUID == "" {
		return nil
	}
	if s.Origin == snapshot.Imported || own.NamespaceUID != "" && theirs.NamespaceUID != "" {
		return nil
	}
	// A service account does not outlive its namespace.
	if own.ServiceAccountUID != theirs.ServiceAccountUID {
		return fingerprint.Differences{"the UID of the service account"}
	}
	if own.ServiceAccountUID == "" && own.NamespaceUID != theirs.NamespaceUID {
		return fingerprint.Differences{"what the node knows of the namespace"}
	}
	return nil
}

// Outlived reports whether the snapshot is known to be from an earlier namespace than the one described.
func Outlived(s snapshot.Manifest, namespaceUID string, created time.Time) bool {
	switch {
	case s.Origin == snapshot.Imported || namespaceUID == "":
		return false
	case s.Evidence != nil && s.Evidence.NamespaceUID != "":
		return s.Evidence.NamespaceUID != namespaceUID
	}
	return s.Created.Add(clockSkew).Before(created)
}
