package fingerprint

import (
	"encoding/base64"
	"encoding/json"
	"strings"
)

const serviceAccountSubject = "system:serviceaccount:"

// token holds claims of a service account's JSON Web Token.
type token struct {
	Subject    string          `json:"sub"`
	Audience   json.RawMessage `json:"aud"`
	Kubernetes struct {
		Pod struct {
			UID string `json:"uid"`
		} `json:"pod"`
	} `json:"kubernetes.io"`
}

func parseToken(text string) (t token, ok bool) {
	sections := strings.SplitN(text, ".", 4)
	if len(sections) != 3 {
		return t, false
	}
	claims, err := base64.RawURLEncoding.DecodeString(sections[1])
	ok = err == nil && json.Unmarshal(claims, &t) == nil && strings.HasPrefix(t.Subject, serviceAccountSubject)
	return t, ok
}

// lastingClaims are the same in every replica's token, and after each rotation.
func (t token) lastingClaims() string { return t.Subject + " " + string(t.Audience) }

func (t token) serviceAccount() string { return t.Subject[strings.LastIndex(t.Subject, ":")+1:] }
