// Package progress shows what is happening to each node: redrawn in place on
// a terminal, and one line for each change anywhere else.
package progress

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
	"unicode"
)

// State is how a subject is doing.
type State int

// The states.
const (
	Working State = iota
	Done
	Failed
	// unfinished was still working when the operation ended.
	unfinished
)

// Options describe where progress goes.
type Options struct {
	// Size returns the terminal's size. Without it progress is plain lines.
	Size  func() (columns, rows int)
	Color bool
}

// Display is safe for concurrent use.
type Display struct {
	out     io.Writer
	options Options

	mu       sync.Mutex
	started  time.Time
	subjects map[string]*subject
	// drawn is how many lines the last frame has on the screen.
	drawn int
	// midLine holds frames back while other output, such as a question, has the line.
	midLine bool
	redraw  *time.Timer
}

type subject struct {
	name, message string
	state         State
	since         time.Time
}

const frameInterval = 125 * time.Millisecond

// New returns a Display that shows nothing until its first Update.
func New(out io.Writer, options Options) *Display {
	return &Display{out: out, options: options, subjects: map[string]*subject{}}
}

// Update says what a node, or a part of the cluster, is doing now.
func (d *Display) Update(name, message string, state State) {
	name, message = oneLine(name), oneLine(message)
	d.mu.Lock()
	defer d.mu.Unlock()

	if len(d.subjects) == 0 {
		d.started = time.Now()
	}
	if last := d.subjects[name]; last != nil && last.message == message && last.state == state {
		return
	}
	d.subjects[name] = &subject{name: name, message: message, state: state, since: time.Now()}

	if d.options.Size == nil {
		fmt.Fprintf(d.out, "[%6s] %s: %s\n", elapsed(time.Since(d.started)), name, message)
	} else if d.redraw == nil {
		d.redraw = time.AfterFunc(0, d.tick)
	}
}

func (d *Display) tick() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.redraw != nil {
		d.draw(time.Now())
		d.redraw.Reset(frameInterval)
	}
}

// Finish leaves the last frame on the screen. The next Update starts afresh.
func (d *Display) Finish() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.redraw != nil {
		d.redraw.Stop()
		d.redraw = nil
		for _, s := range d.subjects {
			if s.state == Working {
				s.state = unfinished
			}
		}
		d.draw(time.Now())
		d.drawn = 0
	}
	clear(d.subjects)
}

// Above wraps a writer that shares the terminal, so that what it writes
// appears above the frame.
func (d *Display) Above(w io.Writer) io.Writer { return &above{display: d, out: w} }

type above struct {
	display *Display
	out     io.Writer
}

func (a *above) Write(p []byte) (int, error) {
	d := a.display
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.drawn > 0 {
		fmt.Fprintf(d.out, "\x1b[%dA\r\x1b[J", d.drawn)
		d.drawn = 0
	}
	if len(p) > 0 {
		d.midLine = d.redraw != nil && p[len(p)-1] != '\n'
	}
	return a.out.Write(p)
}

// draw writes over the last frame in one write, so that nothing flickers.
func (d *Display) draw(now time.Time) {
	if d.midLine {
		return
	}
	var screen strings.Builder
	if d.drawn > 0 {
		fmt.Fprintf(&screen, "\x1b[%dA\r", d.drawn)
	}
	lines := d.frame(now)
	for _, line := range lines {
		screen.WriteString(line + "\x1b[K\n")
	}
	screen.WriteString("\x1b[J")
	d.drawn = len(lines)
	_, _ = io.WriteString(d.out, screen.String())
}

// oneLine also keeps a machine's words from steering the terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
}

func elapsed(d time.Duration) string { return d.Truncate(time.Second).String() }
