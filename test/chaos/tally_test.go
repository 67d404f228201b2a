package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// outcome is how a case's first run went.
type outcome struct {
	// missed is a run that never made the call, such as a poll that it had no need of.
	missed  bool
	rodeOut bool
}

type count struct{ cases, passed, rodeOut int }

// tally counts the cases whose mishap struck.
type tally struct {
	mu       sync.Mutex
	byMishap map[string]count
	missed   []string
	failed   []string
}

func (t *tally) add(c trial, result outcome, failed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if failed {
		t.failed = append(t.failed, c.String())
	}
	if result.missed {
		t.missed = append(t.missed, c.String())
		return
	}
	if t.byMishap == nil {
		t.byMishap = map[string]count{}
	}
	n := t.byMishap[c.mishap.name]
	n.cases++
	if !failed {
		n.passed++
	}
	if result.rodeOut {
		n.rodeOut++
	}
	t.byMishap[c.mishap.name] = n
}

func (t *tally) sum() (all count) {
	for _, n := range t.byMishap {
		all = count{all.cases + n.cases, all.passed + n.passed, all.rodeOut + n.rodeOut}
	}
	return all
}

func (t *tally) String() string {
	var text strings.Builder
	row := func(name string, n count) {
		fmt.Fprintf(&text, "%-17s %5d %6d %10d\n", name, n.cases, n.passed, n.rodeOut)
	}
	text.WriteString("mishap            cases passed ridden out\n")
	for _, name := range slices.Sorted(maps.Keys(t.byMishap)) {
		row(name, t.byMishap[name])
	}
	row("all", t.sum())
	for _, name := range t.missed {
		fmt.Fprintf(&text, "not counted, as the run never made the call: %s\n", name)
	}
	for _, name := range t.failed {
		fmt.Fprintf(&text, "failed: TALOSVE_CHAOS=%s\n", name)
	}
	return text.String()
}
