package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

// samples are repeated measurements of one thing.
type samples struct {
	unit   string
	values []float64
}

func (s *samples) addTime(d time.Duration) {
	s.unit, s.values = "ms", append(s.values, d.Seconds()*1000)
}

func (s *samples) addBytes(bytes int64) {
	s.unit, s.values = "MiB", append(s.values, float64(bytes)/(1<<20))
}

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s.values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func (s samples) worst() samples { return samples{s.unit, []float64{slices.Max(s.values)}} }

func (s samples) String() string {
	if len(s.values) == 1 {
		return fmt.Sprintf("%.0f %s", s.values[0], s.unit)
	}
	return fmt.Sprintf("%.0f %s (%.0f-%.0f)", s.median(), s.unit, slices.Min(s.values), slices.Max(s.values))
}

// A result compares a measurement with its baseline.
type result struct {
	name               string
	measured, baseline samples
	// faster turns the ratio round, to say how many times as fast the measured one is.
	faster bool
	// target is the least ratio with faster, and else the most. Zero is none.
	target float64
}

func (r result) ratio() float64 {
	if r.faster {
		return r.baseline.median() / r.measured.median()
	}
	return r.measured.median() / r.baseline.median()
}

func (r result) verdict() string {
	bound, met := "at most", r.ratio() <= r.target
	if r.faster {
		bound, met = "at least", r.ratio() >= r.target
	}
	switch {
	case r.target == 0:
		return ""
	case met:
		return fmt.Sprintf("%s %g: met", bound, r.target)
	}
	return fmt.Sprintf("%s %g: MISSED", bound, r.target)
}

func writeTable(w io.Writer, results []result) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nMEASURE\tREKINDLE\tBASELINE\tRATIO\tTARGET")
	for _, r := range results {
		ratio := fmt.Sprintf("%.2f times", r.ratio())
		if r.faster {
			ratio = fmt.Sprintf("%.1f times as fast", r.ratio())
		}
		fmt.Fprintf(table, "%s\t%v\t%v\t%s\t%s\n", r.name, r.measured, r.baseline, ratio, r.verdict())
	}
	return table.Flush()
}
