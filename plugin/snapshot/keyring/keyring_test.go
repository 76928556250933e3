package keyring

import (
	"bytes"
	"encoding/base64"
	"strings"
	"testing"
	"time"
)

var noon = time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fixed(fill byte, from time.Time) Key {
	return Key{secret: [secretBytes]byte(bytes.Repeat([]byte{fill}, secretBytes)), From: from}
}

func (k Key) encoded() string { return base64.StdEncoding.EncodeToString(k.secret[:]) }

func TestEncryption(t *testing.T) {
	key, plain := NewKey(noon), []byte("the database's password")
	encrypted, err := key.Encrypt(plain)
	check(t, err)
	if bytes.Contains(encrypted, plain) {
		t.Error("it is in the clear")
	}
	if got, err := key.Decrypt(encrypted); err != nil || !bytes.Equal(got, plain) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := NewKey(noon).Decrypt(encrypted); err == nil {
		t.Error("another key opens it")
	}
	for i := range encrypted {
		changed := bytes.Clone(encrypted)
		changed[i] ^= 1
		if _, err := key.Decrypt(changed); err == nil {
			t.Errorf("it opens with byte %d changed", i)
		}
		if _, err := key.Decrypt(encrypted[:i]); err == nil {
			t.Errorf("it opens when cut at byte %d", i)
		}
	}
}

func TestVerify(t *testing.T) {
	old, coming, foreign := fixed(1, time.Time{}), fixed(2, noon), fixed(3, noon)
	ring, message := Ring{old, coming}, []byte("message")
	for _, key := range ring {
		if got, err := ring.Verify("export", message, key.Sign("export", message)); err != nil || got != key {
			t.Errorf("the signature of %s gives %s, %v", key.ID(), got.ID(), err)
		}
	}
	for _, tc := range []struct{ name, signature, want string }{
		{"none", "", "not signed"},
		{"wrong key", foreign.Sign("export", message), foreign.ID() + `", which this node does not have`},
		{"wrong key under a known ID", strings.Replace(foreign.Sign("export", message), foreign.ID(), old.ID(), 1), "does not match"},
		{"wrong purpose", old.Sign("artifact", message), "does not match"},
		{"purpose runs into the message", old.Sign("expor", []byte("tmessage")), "does not match"},
		{"changed byte", old.Sign("export", []byte("massage")), "does not match"},
		{"only an ID", old.ID(), "does not match"},
		{"cut short", old.Sign("export", message)[:60], "does not match"},
		{"text after it", old.Sign("export", message) + "!", "does not match"},
	} {
		got, err := ring.Verify("export", message, tc.signature)
		if err == nil || !strings.Contains(err.Error(), tc.want) || got != (Key{}) {
			t.Errorf("%s: got %v, want %q and no key", tc.name, err, tc.want)
		}
	}
}

// Nodes of different releases must derive the same from one secret. The signature was made with OpenSSL.
func TestDerivationIsFixed(t *testing.T) {
	key := fixed(1, noon)
	const signature = "901426507559beaa:lBvJa8Oz++17wLGV2CflIPYZhZc4MucjpZqYCNRtRQUp092HCE9ycpVJGabR4CpGwX4UKdpxUdvxyoNLCuJmDQ=="
	if got := key.Sign("export", []byte("message")); got != signature {
		t.Errorf("the signature is %s", got)
	}
	if key.signer().Equal(key.derive("encryption")) {
		t.Error("one key both signs and decrypts")
	}
}

func TestRotation(t *testing.T) {
	first, second, third := fixed(1, noon), fixed(2, noon.Add(time.Hour)), fixed(3, noon.Add(2*time.Hour))
	ring, unknown := Ring{first, second, third}, fixed(4, noon)
	for after, want := range map[time.Duration]Key{
		-time.Hour: first, time.Hour - 1: first, time.Hour: second, 9 * time.Hour: third,
	} {
		if got := ring.Current(noon.Add(after)); got != want {
			t.Errorf("%v after the first key, nodes seal with %s, want %s", after, got.ID(), want.ID())
		}
	}
	for _, tc := range []struct {
		name       string
		key, other Key
		want       bool
	}{
		{"older", first, third, true},
		{"newer", third, second, false},
		{"itself", second, second, false},
		{"yet to arrive", unknown, third, false},
		{"than an unknown one", first, unknown, false},
	} {
		if got := ring.Precedes(tc.key.ID(), tc.other.ID()); got != tc.want {
			t.Errorf("%s: Precedes is %t", tc.name, got)
		}
	}
}
