package bench

import (
	"math"
	"slices"
)

// Spread describes one figure over the rounds.
type Spread struct {
	Mean float64 `json:"mean"`
	// StdDev is the sample standard deviation.
	StdDev float64 `json:"stddev"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
	Count  int     `json:"count"`
}

// spreadOf needs two values or more.
func spreadOf(values []float64) Spread {
	s := Spread{Min: slices.Min(values), Max: slices.Max(values), Count: len(values)}
	var sum, squares float64
	for _, v := range values {
		sum += v
	}
	s.Mean = sum / float64(s.Count)
	for _, v := range values {
		squares += (v - s.Mean) * (v - s.Mean)
	}
	s.StdDev = math.Sqrt(squares / float64(s.Count-1))
	return s
}

// Change is how a figure differs between two sets of rounds.
type Change struct {
	From Spread `json:"from"`
	To   Spread `json:"to"`
	// Percent is the difference of the means, and Noise the half-width of its
	// 95% confidence interval, both as percentages of the first mean.
	Percent     float64 `json:"change_percent"`
	Noise       float64 `json:"noise_percent"`
	WithinNoise bool    `json:"within_noise"`
}

// changeOf is Welch's t-test, which does not assume that both sides scatter alike. from.Mean must be above 0.
func changeOf(from, to Spread) Change {
	c := Change{From: from, To: to, Percent: 100 * (to.Mean - from.Mean) / from.Mean}
	// These are the variances of the two means, and of their difference.
	ofFrom := from.StdDev * from.StdDev / float64(from.Count)
	ofTo := to.StdDev * to.StdDev / float64(to.Count)
	variance := ofFrom + ofTo
	if variance > 0 {
		share := ofFrom / variance
		freedom := 1 / (share*share/float64(from.Count-1) + (1-share)*(1-share)/float64(to.Count-1))
		c.Noise = 100 * studentT(freedom) * math.Sqrt(variance) / from.Mean
	}
	c.WithinNoise = math.Abs(c.Percent) <= c.Noise
	return c
}

// studentT is the two-sided 95% point of Student's t. It rounds the degrees of freedom down, which widens the interval.
func studentT(freedom float64) float64 {
	table := []float64{12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228}
	whole := max(math.Floor(freedom+1e-9), 1)
	if int(whole) <= len(table) {
		return table[int(whole)-1]
	}
	// The Cornish-Fisher expansion about the normal distribution's 1.96.
	return 1.95996 + 2.37227/whole + 2.8225/(whole*whole) + 2.556/(whole*whole*whole)
}
