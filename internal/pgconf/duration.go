package pgconf

import "time"

var timeUnits = map[string]time.Duration{
	"": time.Millisecond, "us": time.Microsecond, "ms": time.Millisecond, "s": time.Second, "min": time.Minute,
	"h": time.Hour, "d": 24 * time.Hour,
}

// Milliseconds is a setting for which a bare number is milliseconds. fallback also stands for an invalid value.
func (c Config) Milliseconds(name string, fallback time.Duration) time.Duration {
	number, unit, ok := cutNumber(c.Value(name, ""))
	if !ok || timeUnits[unit] == 0 {
		return fallback
	}
	return time.Duration(number * float64(timeUnits[unit]))
}
