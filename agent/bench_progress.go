package agent

import (
	"io"
	"os"
)

// progressBar redraws one line on a terminal, and elsewhere prints a line for each stage.
type progressBar struct {
	w      io.Writer
	redraw bool
	stage  string
}

func newProgressBar(w io.Writer) *progressBar {
	return &progressBar{w: w, redraw: isTerminal(w) && os.Getenv("TERM") != "dumb"}
}

const eraseLine = "\r\x1b[K"

func (b *progressBar) show(stage string, done float64) {
	if b.redraw {
		say(b.w, "%s%s %3.0f%%  %s ", eraseLine, bar(done, 24, "░"), 100*done, stage)
	} else if stage != b.stage {
		say(b.w, "[%3.0f%%] %s\n", 100*done, stage)
	}
	b.stage = stage
}

func (b *progressBar) end() {
	if b.redraw {
		say(b.w, eraseLine)
	}
}
