package window

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	zoneName = regexp.MustCompile(`^[A-Za-z][\w+-]*(?:/[\w+-]+)*$`)
	zoneWord = regexp.MustCompile(`[a-z]+`)
)

// regions has the clock that people mean by an abbreviation, summer time included. systemd takes CET for the winter's
// offset alone, and its timer then never elapses in summer. The time zone database gives EST and MST no summer time.
var regions = map[string]string{
	"WET": "Europe/Lisbon", "WEST": "Europe/Lisbon",
	"CET": "Europe/Berlin", "CEST": "Europe/Berlin", "MET": "Europe/Berlin", "MEST": "Europe/Berlin",
	"EET": "Europe/Athens", "EEST": "Europe/Athens",
	"EST": "America/New_York", "EDT": "America/New_York", "MST": "America/Denver", "MDT": "America/Denver",
	"HST": "Pacific/Honolulu",
	// On a host in London, systemd takes GMT as it does CET in Berlin.
	"GMT": "UTC", "Z": "UTC",
}

func parseZone(name string) (*time.Location, error) {
	if region, isAbbreviation := regions[strings.ToUpper(name)]; isAbbreviation {
		name = region
	}
	titled := zoneWord.ReplaceAllStringFunc(strings.ToLower(name), func(w string) string {
		return strings.ToUpper(w[:1]) + w[1:]
	})
	for _, spelling := range []string{name, titled, strings.ToUpper(name)} {
		// "Local" is Go's own name, which systemd does not know.
		if zone, err := time.LoadLocation(spelling); err == nil && zoneName.MatchString(name) && spelling != "Local" {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%q is not one of this host's time zones, which are named like Europe/Berlin or America/Chicago "+
		"(see `timedatectl list-timezones`)", name)
}
