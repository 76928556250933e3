package fingerprint

import (
	"encoding/base64"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
)

// token holds claims of a service account's JSON Web Token.
type token struct {
	Subject    string          `json:"sub"`
	Audience   json.RawMessage `json:"aud"`
	Kubernetes struct {
		Pod struct {
			UID string `json:"uid"`
		} `json:"pod"`
		ServiceAccount struct {
			UID string `json:"uid"`
		} `json:"serviceaccount"`
	} `json:"kubernetes.io"`
}

// ServiceAccountUID reads it from the pod's token in its usual place. It is "" if there is none.
func ServiceAccountUID(list mounts.List, pod Pod) string {
	for _, m := range list {
		if m.Kind != mounts.Content || m.Destination != "/var/run/secrets/kubernetes.io/serviceaccount" {
			continue
		}
		text, _ := os.ReadFile(filepath.Join(m.Source, "token")) // the pod may mount another volume there
		if t, ok := pod.ownToken(string(text)); ok {
			return t.Kubernetes.ServiceAccount.UID
		}
	}
	return ""
}

// Tokens returns the tokens that are bound to the pod, by their paths in the container.
func Tokens(m mounts.Mount, pod Pod) map[string]string {
	tokens := map[string]string{}
	// A volume that cannot be read has no fingerprint either.
	_ = eachFile(m, func(name string, _ fs.FileMode, content string) {
		if _, ok := pod.ownToken(content); ok {
			tokens[m.Destination+name] = content
		}
	})
	return tokens
}

// ownToken reports false unless text is a token that is bound to the pod.
func (p Pod) ownToken(text string) (t token, ok bool) {
	sections := strings.SplitN(text, ".", 4)
	if len(sections) != 3 {
		return t, false
	}
	claims, err := base64.RawURLEncoding.DecodeString(sections[1])
	if err != nil || json.Unmarshal(claims, &t) != nil {
		return t, false
	}
	return t, strings.HasPrefix(t.Subject, "system:serviceaccount:") && t.Kubernetes.Pod.UID == p.UID
}

// lastingClaims are the same in every replica's token, and after each rotation.
func (t token) lastingClaims() string { return t.Subject + " " + string(t.Audience) }

func (t token) serviceAccount() string { return t.Subject[strings.LastIndex(t.Subject, ":")+1:] }
