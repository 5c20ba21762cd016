package bench

import (
	"fmt"
	"strings"
)

// plot draws, as SVG, each way's median throughput in each second.
func plot(ways []*way) string {
	const left, bottom, second, full = 60.0, 260.0, 16.0, 170.0
	before, after := int(steady.Seconds()), int(window.Seconds())
	x := func(t float64) float64 { return left + (t+float64(before))*second }
	y := func(share float64) float64 { return bottom - min(share, 1.3)*full }
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }

	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 730 310" font-family="sans-serif" font-size="13">`)
	draw(`<rect width="730" height="310" fill="white"/>`)
	for percent := 0; percent <= 125; percent += 25 {
		at := y(float64(percent) / 100)
		draw(`<path d="M%g %gH%g" stroke="#ddd"/><text x="%g" y="%g" text-anchor="end">%d%%</text>`,
			left, at, x(float64(after)), left-8, at+4, percent)
	}
	for t := -before; t <= after; t += 5 {
		draw(`<text x="%g" y="%g" text-anchor="middle">%d</text>`, x(float64(t)), bottom+18, t)
	}
	draw(`<path d="M%g %gV%g" stroke="#888" stroke-dasharray="3"/>`, x(0), bottom, y(1.25))
	draw(`<text x="%g" y="%g" text-anchor="middle">seconds since the command was given</text>`, x(10), bottom+40)
	draw(`<text x="16" y="22">commits a second, against the steady load</text>`)
	for i, w := range ways {
		colour := []string{"#d55e00", "#888888", "#0072b2"}[i]
		var points []string
		for t := range before + after {
			var shares []float64
			for _, curve := range w.curves {
				shares = append(shares, curve[t])
			}
			points = append(points, fmt.Sprintf("%g,%.1f", x(float64(t-before)+0.5), y(median(shares))))
		}
		draw(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, strings.Join(points, " "), colour)
		draw(`<path d="M%d 18h20" stroke="%s" stroke-width="2"/><text x="%d" y="22">%s</text>`,
			370+i*120, colour, 395+i*120, w.name)
	}
	draw(`</svg>`)
	return svg.String()
}
