package pgconf

import (
	"errors"
	"math"
	"slices"
	"strconv"
)

// scale is the units of one quantity, each with its size in the first.
type scale struct {
	units []string
	sizes []float64
}

var scales = []scale{
	{memoryUnits, []float64{1, 1 << 10, 1 << 20, 1 << 30, 1 << 40}},
	{[]string{"us", "ms", "s", "min", "h", "d"}, []float64{1, 1e3, 1e6, 60e6, 3600e6, 86400e6}},
}

// scaleOf finds a unit as pg_settings spells it, such as "ms" or "8kB".
func scaleOf(unit string) (s scale, size float64, found bool) {
	count, name, hasCount := cutNumber(unit)
	if !hasCount {
		count = 1
	}
	for _, s := range scales {
		if i := slices.Index(s.units, name); i >= 0 {
			return s, count * s.sizes[i], true
		}
	}
	return scale{}, 0, false
}

// ParseNumber reads a numeric setting, and returns it in the unit that pg_settings has for it, which may be "".
// The server rounds an integer setting to even after that.
func ParseNumber(value, unit string) (float64, error) {
	number, given, ok := cutNumber(value)
	if ok && given == "" {
		return number, nil
	}
	s, size, _ := scaleOf(unit)
	i := slices.Index(s.units, given)
	if !ok || i < 0 {
		return 0, errors.New("cannot parse number: it must be a number and at most one unit that suits the setting")
	}
	number *= s.sizes[i]
	if i > 0 { // a fraction is first rounded to the next smaller unit
		number = math.RoundToEven(number/s.sizes[i-1]) * s.sizes[i-1]
	}
	return number / size, nil
}

// FormatNumber spells a number of such units as SHOW does.
func FormatNumber(number float64, unit string) string {
	s, size, found := scaleOf(unit)
	if found && number > 0 {
		for i, name := range slices.Backward(s.units) {
			if count := number * size / s.sizes[i]; count == math.Trunc(count) {
				return strconv.FormatFloat(count, 'f', -1, 64) + name
			}
		}
	}
	return strconv.FormatFloat(number, 'f', -1, 64)
}
