package match

import (
	"slices"
	"strings"
	"testing"
)

func TestGeneratorsAreCutBetweenNames(t *testing.T) {
	long := strings.Repeat("x", 150)
	for want, names := range map[string][]string{
		"Perl, PHP":                         {"Perl", "PHP"},
		long + ", " + long + ", and 3 more": slices.Repeat([]string{long}, 5),
	} {
		if got := listGenerators(names); got != want {
			t.Errorf("list = %q, want %q", got, want)
		}
	}
}
