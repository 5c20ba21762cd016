// Package plural puts a number before a noun, for messages.
package plural

import "fmt"

// Of gives "no page", "1 page" or "2 pages". The noun's plural must be the one with an s at its end.
func Of[N ~int | ~int64](n N, noun string) string {
	switch n {
	case 0:
		return "no " + noun
	case 1:
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
