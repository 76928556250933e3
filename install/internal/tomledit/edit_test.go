package tomledit_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/install/internal/tomledit"
)

// randomText writes tables of the names a to c, in the ways that people do. Not all of it is valid.
func randomText(r *rand.Rand) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	var text string
	for range r.IntN(8) {
		name, other := pick("a", "b", `"c"`), pick("a", "b", "'c'")
		line := pick("", "# [a]", "["+name+"]", "[ "+name+" . "+other+" ]", "x = 1", name+".x='#'",
			"y = [\n 'a', # ]\n]", "z = '''\n[b]\n'''")
		text += pick("", "  ", "\t") + line + pick("", " # why") + "\n"
	}
	return pick("", "\ufeff") + strings.ReplaceAll(strings.TrimSuffix(text, pick("", "\n")), "\n", pick("\n", "\r\n"))
}

func TestEditsAreExactAndCanBeTakenBack(t *testing.T) {
	r, edited := rand.New(rand.NewPCG(1, 2)), 0
	for range 3000 {
		original := randomText(r)
		doc, err := tomledit.Parse([]byte(original))
		if err != nil {
			continue
		}
		doc.Note = "Added."
		key := tomledit.Key{"a", "b", "c"}[r.IntN(4):].With([]string{"x", "y", "new"}[r.IntN(3)])
		addition, was := tomledit.Table{key[len(key)-1]: true}, doc.Raw(key)
		for _, name := range slices.Backward(key[:len(key)-1]) {
			addition = tomledit.Table{name: addition}
		}
		want := tomledit.Merge(doc.Values, addition)
		if err := doc.Set(key, "true"); err != nil || !reflect.DeepEqual(doc.Values, want) {
			t.Fatalf("setting %s in %q gives %q (%v)", key, original, doc.Bytes(), err)
		}
		// It is a later run that takes the edit back.
		if doc, err = tomledit.Parse(doc.Bytes()); err != nil {
			t.Fatal(err)
		}
		doc.Note = "Added."
		if was == "" {
			err = doc.Remove(key)
		} else {
			err = doc.Set(key, was)
		}
		edited++
		if err != nil || string(doc.Bytes()) != original {
			t.Fatalf("taking back %s leaves %q, want %q (%v)", key, doc.Bytes(), original, err)
		}
	}
	if edited < 1000 {
		t.Errorf("only %d texts were valid", edited)
	}
}

func TestElements(t *testing.T) {
	key := tomledit.Key{"list"}
	for _, list := range []string{`[]`, `[ ]`, `["a"]`, `['a',]`, "[\n  'a', # one\n  'b' # two\n]"} {
		doc, err := tomledit.Parse(fmt.Appendf(nil, "list = %s # note", list))
		if err != nil {
			t.Fatal(err)
		}
		before := tomledit.Strings(doc.Values, key...)
		err = doc.Set(key, doc.WithElement(key, `n"ew`))
		if err != nil || !slices.Equal(tomledit.Strings(doc.Values, key...), append(before, `n"ew`)) {
			t.Errorf("adding to %s gives %s (%v)", list, doc.Bytes(), err)
		}
		err = doc.Set(key, doc.WithoutElement(key, `n"ew`))
		if err != nil || !slices.Equal(tomledit.Strings(doc.Values, key...), before) {
			t.Errorf("removing from %s gives %s (%v)", list, doc.Bytes(), err)
		}
	}
}

func TestQuotedTextComesBackWhole(t *testing.T) {
	for _, text := range []string{"", `a"b\c`, "\x00\a\t\r\n\x7f", "<&> é\u2028😀"} {
		doc, err := tomledit.Parse([]byte("v = " + tomledit.Quote(text)))
		if err != nil || doc.Values["v"] != text {
			t.Errorf("%q is quoted as %s (%v)", text, tomledit.Quote(text), err)
		}
	}
}
