package settings

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Duration is a length of time written as Go writes one, or with days in front: "90m", "7d", "1d12h".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText writes the duration in hours, minutes and seconds.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads a duration that is not negative.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, ok := parseDuration(strings.ToLower(strings.TrimSpace(string(text))))
	if !ok {
		return fmt.Errorf("%.32q is not a duration of up to %dd; write one such as 30m, 24h or 7d", text, longestMaxAge/day)
	}
	*d = Duration(parsed)
	return nil
}

func parseDuration(text string) (time.Duration, bool) {
	var total time.Duration
	if count, rest, ok := strings.Cut(text, "d"); ok {
		days, err := strconv.ParseFloat(count, 64)
		inRange := days >= 0 && days <= float64(longestMaxAge/day)
		if err != nil || !inRange {
			return 0, false
		}
		total = time.Duration(days * float64(day))
		if rest == "" {
			return total, true
		}
		text = rest
	}
	rest, err := time.ParseDuration(text)
	return total + rest, err == nil && rest >= 0 && rest <= longestMaxAge-total
}
