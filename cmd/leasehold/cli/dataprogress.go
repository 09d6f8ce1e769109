package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"

	"example.com/leasehold/cmd/leasehold/transfer"
)

// progressLine shows how far a transfer has come: on a terminal in one line that
// is redrawn, and elsewhere in a line for each stage and every few seconds.
// A failure to print it is no reason to stop.
type progressLine struct {
	out io.Writer
	// width is 0 unless out is a terminal.
	width int
	stage string
	// began is when the stage did, and shown when the line was last printed.
	began, shown time.Time
}

func newProgressLine(out io.Writer) *progressLine {
	line := &progressLine{out: out}
	if file, ok := out.(*os.File); ok {
		line.width, _, _ = term.GetSize(int(file.Fd()))
	}
	return line
}

func (l *progressLine) show(p transfer.Progress) {
	every := logEvery
	if l.width > 0 {
		every = watchEvery
	}
	if p.Stage != l.stage {
		l.stage, l.began = p.Stage, time.Now()
	} else if time.Since(l.shown) < every {
		return
	}
	l.shown = time.Now()
	text := keysText(p.Keys)
	if total := max(p.Total, p.Keys); p.Total > 0 {
		text = fmt.Sprintf("%s %d/%d keys", progressBar(100*float64(p.Keys)/float64(total)), p.Keys, total)
		if taken := time.Since(l.began); taken > time.Second && p.Keys > 0 && p.Waiting == "" {
			text += fmt.Sprintf(", %s left", time.Duration(float64(taken)*float64(total-p.Keys)/float64(p.Keys)).Round(time.Second))
		}
	}
	if text += "; " + cmp.Or(p.Stage, "starting"); p.Waiting != "" {
		text += "; waiting: " + printable(p.Waiting)
	}
	if l.width > 0 {
		_, _ = fmt.Fprintf(l.out, "\r\x1b[K%.*s", l.width-1, text)
	} else {
		_, _ = fmt.Fprintln(l.out, text)
	}
}

func (l *progressLine) clear() {
	if l.width > 0 {
		_, _ = fmt.Fprint(l.out, "\r\x1b[K")
	}
}
