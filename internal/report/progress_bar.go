package report

import (
	"io"
	"os"
)

// ProgressBar redraws one line on a terminal, and elsewhere prints a line for each stage.
type ProgressBar struct {
	w      io.Writer
	redraw bool
	stage  string
}

// NewProgressBar draws on w.
func NewProgressBar(w io.Writer) *ProgressBar {
	return &ProgressBar{w: w, redraw: IsTerminal(w) && os.Getenv("TERM") != "dumb"}
}

const eraseLine = "\r\x1b[K"

// Show takes a share from 0 to 1.
func (b *ProgressBar) Show(stage string, done float64) {
	if b.redraw {
		say(b.w, "%s%s %3.0f%%  %s ", eraseLine, bar(done, 24, "░"), 100*done, stage)
	} else if stage != b.stage {
		say(b.w, "[%3.0f%%] %s\n", 100*done, stage)
	}
	b.stage = stage
}

// End erases the bar.
func (b *ProgressBar) End() {
	if b.redraw {
		say(b.w, eraseLine)
	}
}
