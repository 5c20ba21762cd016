// Package parse reads numbers from the output of programs and the kernel, where one that is missing counts as none.
package parse

import "strconv"

// Int is 0 for a text that is no whole number.
func Int(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// Ints leaves out the words that are no whole numbers.
func Ints(words []string) (list []int) {
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			list = append(list, n)
		}
	}
	return list
}
