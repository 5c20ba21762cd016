package bench

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func near(t *testing.T, what string, got, want, within float64) {
	t.Helper()
	if !(math.Abs(got-want) <= within) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestSpreadUsesTheSampleDeviation(t *testing.T) {
	got := spreadOf([]float64{2, 4, 4, 4, 5, 5, 7, 9})
	if want := (Spread{Mean: 5, StdDev: math.Sqrt(32.0 / 7), Min: 2, Max: 9, Count: 8}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestStudentT(t *testing.T) {
	for freedom, want := range map[float64]float64{1: 12.706, 2.9: 4.303, 4: 2.776, 10: 2.228, 11: 2.201, 20: 2.086,
		60: 2.000, 1000: 1.962} {
		near(t, "t", studentT(freedom), want, 0.001)
	}
}

func TestChange(t *testing.T) {
	for _, c := range []struct {
		name           string
		from, to       []float64
		percent, noise float64
		within         bool
	}{
		// Each deviation is 1, so the interval is 2.776 × √(2/3) with four degrees of freedom.
		{"apart", []float64{99, 100, 101}, []float64{109, 110, 111}, 10, 2.267, false},
		{"overlapping", []float64{99, 100, 101}, []float64{97, 98, 99}, -2, 2.267, true},
		// Only one side scatters, so only its two degrees count: 4.303 × 10/√3.
		{"one side noisy", []float64{100, 100, 100}, []float64{70, 80, 90}, -20, 24.843, true},
		{"identical", []float64{5, 5}, []float64{5, 5}, 0, 0, true},
		{"no scatter", []float64{4, 4}, []float64{5, 5, 5}, 25, 0, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := changeOf(spreadOf(c.from), spreadOf(c.to))
			near(t, "the change", got.Percent, c.percent, 0.001)
			near(t, "the noise", got.Noise, c.noise, 0.001)
			if got.WithinNoise != c.within {
				t.Errorf("within the noise is %v", got.WithinNoise)
			}
		})
	}
}

func TestChanceIsCalledAChangeAtMostOneTimeInTwenty(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(deviation float64) Spread {
		values := make([]float64, 5)
		for i := range values {
			values[i] = 1000 + deviation*random.NormFloat64()
		}
		return spreadOf(values)
	}
	const trials = 20_000
	alarms := 0.0
	for range trials {
		if !changeOf(draw(10), draw(20)).WithinNoise {
			alarms++
		}
	}
	near(t, "the share of false alarms", alarms/trials, 0.04, 0.01)
}

func TestNeitherSideAlwaysGoesFirst(t *testing.T) {
	if got := order(3); !slices.Equal(got, []Side{Small, Huge, Huge, Small, Small, Huge}) {
		t.Error(got)
	}
}
