package keyring

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func load(t *testing.T, content string) (Ring, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "keys")
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return Load(path)
}

func inUTF16(text string, order unicode.Endianness, bom unicode.BOMPolicy) string {
	encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(text)
	return encoded
}

func TestFilesAsSaved(t *testing.T) {
	want := Ring{NewKey(time.Time{}), NewKey(noon.Add(time.Millisecond).In(time.FixedZone("", 3600)))}
	text, first, second := string(want.Text()), want[0].encoded(), want[1].encoded()
	for name, content := range map[string]string{
		"as written":       text,
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"BOM before a key": "\ufeff" + first + "\n" + second + " 2030-01-31T12:00:00Z",
		"CR":               strings.ReplaceAll(text, "\n", "\r"),
		"UTF-16LE":         inUTF16(strings.ReplaceAll(text, "\n", "\r\n"), unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":         inUTF16(text, unicode.BigEndian, unicode.UseBOM),
		"indented":         strings.ReplaceAll(text, "\n", " \n\n\t"),
		"comments": "# caf\xe9\n#" + fixed(9,
			noon).encoded() + "\n" + first + "#old\n" + second + "\t2030-01-31T12:00:00Z#new",
		"newest first":      second + " 2030-01-31T12:00:00Z\n" + first,
		"local time":        first + "\n" + second + " 2030-01-31T17:30:00+05:30",
		"parts of a second": first + "\n" + second + " 2030-01-31T12:00:00.250Z",
	} {
		if got, err := load(t, content); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v and\n%s", name, err, got.Text())
		}
	}
}

func TestMistakesQuoteNoSecret(t *testing.T) {
	key := fixed(0xfb, noon)
	secret := key.encoded()
	for _, tc := range []struct{ name, content, want string }{
		{"empty", "", "no key"},
		{"commented out", "# " + secret, "no key"},
		{"cut short", "# ours\r\n\r\n" + secret[:40], "line 3: this is not a key"},
		{"too long", base64.StdEncoding.EncodeToString(append(key.secret[:], 1)), "line 1: this is not a key"},
		{"encoded twice", base64.StdEncoding.EncodeToString([]byte(secret)), "line 1: this is not a key"},
		{"hexadecimal", hex.EncodeToString(key.secret[:]), "line 1: this is not a key"},
		{"raw", string(key.secret[:]), "line 1: this is not a key"},
		{"quoted", `"` + secret + `"`, "line 1: this is not a key"},
		{"after a good one", secret + "\nkeys: " + secret, "line 2: this is not a key"},
		{"UTF-16 without a BOM", inUTF16(secret, unicode.LittleEndian, unicode.IgnoreBOM), "line 1: this is not a key"},
		{"three fields", secret + " 2030-01-31T12:00:00Z " + secret, "line 1: this is not a key"},
		{"two on a line", secret + " " + secret, "line 1: what follows the key is not a time"},
		{"only a date", secret + " 2030-01-31", "line 1: what follows the key is not a time"},
		{"too many", strings.Repeat(secret+"\n", maxKeys+1), "rekindle keys retire"},
	} {
		ring, err := load(t, tc.content)
		if err == nil || ring != nil || !strings.Contains(err.Error(), tc.want) || !strings.Contains(err.Error(), "/keys: ") {
			t.Errorf("%s: got %d keys and %v, want the file and %q", tc.name, len(ring), err, tc.want)
			continue
		}
		for _, field := range append(strings.Fields(tc.content), secret) {
			if len(field) >= secretBytes && strings.Contains(err.Error(), field[4:12]) {
				t.Errorf("%s: %q quotes the secret", tc.name, err)
			}
		}
	}
	_, err := Load(filepath.Join(t.TempDir(), "keys"))
	if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "rekindle keys create") {
		t.Errorf("a missing file gave %v", err)
	}
}
