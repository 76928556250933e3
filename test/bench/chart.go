package main

import (
	"fmt"
	"math"
	"strings"
)

func sizeText(mebibytes int) string {
	if mebibytes < 1024 {
		return fmt.Sprint(mebibytes, " MiB")
	}
	return fmt.Sprint(mebibytes/1024, " GiB")
}

// chart draws restore time against memory, both on linear axes. The last point is the largest.
func chart(points []result) string {
	const width, height, left, right, top, bottom = 640, 320, 64, 490, 44, 272
	last := points[len(points)-1]
	longest := max(last.baseline.median(), last.measured.median())
	step := math.Pow(10, math.Floor(math.Log10(longest)))
	if longest < 3*step {
		step /= 2
	}
	ceiling := step * math.Ceil(longest/step)
	x := func(mebibytes int) float64 { return left + (right-left)*float64(mebibytes)/float64(last.mebibytes) }
	y := func(ms float64) float64 { return bottom - (bottom-top)*ms/ceiling }

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" `+
		`font-family="sans-serif" font-size="13" fill="#444">`, width, height)
	draw(`<rect width="100%%" height="100%%" fill="white"/>`)
	draw(`<text x="%d" y="24" font-size="15" font-weight="bold">Restore time of a Python service, by its memory</text>`, left)
	for ms := 0.0; ms <= ceiling; ms += step {
		draw(`<path d="M%d %.1fH%d" stroke="#ddd"/><text x="%d" y="%.1f" text-anchor="end">%g s</text>`,
			left, y(ms), right, left-8, y(ms)+4, ms/1000)
	}
	for mebibytes := 1024; mebibytes <= last.mebibytes; mebibytes += 1024 {
		draw(`<text x="%.1f" y="%d" text-anchor="middle">%s</text>`, x(mebibytes), bottom+22, sizeText(mebibytes))
	}
	line := func(name, colour string, times func(result) samples) {
		var corners []string
		for _, p := range points {
			corners = append(corners, fmt.Sprintf("%.1f,%.1f", x(p.mebibytes), y(times(p).median())))
			draw(`<circle cx="%.1f" cy="%.1f" r="3.5" fill="%s"/>`, x(p.mebibytes), y(times(p).median()), colour)
		}
		draw(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, strings.Join(corners, " "), colour)
		draw(`<text x="%d" y="%.1f" fill="%s">%s, %.0f ms</text>`, right+10,
			y(times(last).median())+4, colour, name, times(last).median())
	}
	line("runc restore", "#666", func(r result) samples { return r.baseline })
	line("Rekindle", "#d9480f", func(r result) samples { return r.measured })
	draw(`</svg>`)
	return svg.String()
}
