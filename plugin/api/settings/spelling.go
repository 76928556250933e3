package settings

import (
	"fmt"
	"strings"
)

const (
	// No known word is near one longer than this, and comparing costs the product of the lengths.
	maxComparedBytes = 96
	maxChoicesListed = 16
	// Shorter words turn up inside others by chance.
	minFragmentBytes = 4
)

// fold drops what does not change a word's meaning: case, surrounding space, - and _.
func fold(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' {
			return -1
		}
		return r
	}, strings.ToLower(strings.TrimSpace(word)))
}

// oneOf returns the choice that value spells.
func oneOf[T ~string](field, value string, choices ...T) (T, error) {
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
		if fold(value) == fold(names[i]) {
			return choice, nil
		}
	}
	return "", invalid(field, "unknown value %.32q; %s", value, suggest(value, names))
}

// suggest words the fix for an unknown word.
func suggest(word string, known []string) string {
	if meant, ok := closest(word, known); ok {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	if len(known) > maxChoicesListed {
		known = append(known[:maxChoicesListed:maxChoicesListed], "...")
	}
	return "use one of: " + strings.Join(known, ", ")
}

// closest returns the known word that word is a slip for, or a fragment of.
func closest(word string, known []string) (best string, ok bool) {
	word = fold(word)
	if len(word) > maxComparedBytes {
		return "", false
	}
	var bestDistance int
	for _, candidate := range known {
		folded := fold(candidate)
		distance := editDistance(word, folded)
		near := distance <= (len(folded)+2)/3 || len(word) >= minFragmentBytes && strings.Contains(folded, word)
		if near && (best == "" || distance < bestDistance) {
			best = candidate
			bestDistance = distance
		}
	}
	return best, best != ""
}

// editDistance is Levenshtein's, over bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replaced := diagonal
			if a[i] != b[j] {
				replaced++
			}
			diagonal = row[j+1]
			row[j+1] = min(replaced, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
