package chaos

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// trial is one case: an operation, what befalls it, and where.
type trial struct {
	operation
	mishap mishap
	at     point
}

func (c trial) String() string { return fmt.Sprintf("%s/%s/%s", c.name, c.mishap.name, c.at) }

func parseTrial(name string) (c trial, err error) {
	mishaps, operations := slices.Concat(kills, faults, []mishap{regret}), slices.Concat(everyCall, someCalls)
	if parts := strings.Split(name, "/"); len(parts) == 4 {
		op := slices.IndexFunc(operations, func(op operation) bool { return op.name == parts[0] })
		m := slices.IndexFunc(mishaps, func(m mishap) bool { return m.name == parts[1] })
		if _, err := fmt.Sscanf(parts[3], "%d+%d", &c.at.writes, &c.at.nth); err == nil && op >= 0 && m >= 0 {
			c.operation, c.mishap, c.at.kind = operations[op], mishaps[m], parts[2]
			return c, nil
		}
	}
	return c, fmt.Errorf("TALOSVE_CHAOS: %q is not full, a number, or the name of an operation or a case", name)
}

// readsPerOperation is how many reads each operation is disturbed at.
const readsPerOperation = 40

// trialsOf kills the operation at every write, fails every write, and does one
// or the other at a sample of its reads. If it can be, it is also taken back
// from every write.
func trialsOf(op operation, writes, reads []spot, random *rand.Rand) (trials []trial) {
	used := map[string]int{}
	// The mishap that fits and has been used least, so that rare ones get a turn.
	add := func(at spot, from []mishap) {
		fitting := slices.DeleteFunc(shuffled(from, random), func(m mishap) bool { return !m.fits(at.call) })
		m := slices.MinFunc(fitting, func(a, b mishap) int { return used[a.name] - used[b.name] })
		used[m.name]++
		trials = append(trials, trial{op, m, at.point})
	}
	for _, at := range shuffled(sorted(writes), random) {
		add(at, kills)
		add(at, faults)
		if op.reversible {
			trials = append(trials, trial{op, regret, at.point})
		}
	}
	// The first reads of each kind come before the second of any.
	turn, seen := map[point]int{}, map[string]int{}
	reads = shuffled(sorted(reads), random)
	for _, at := range reads {
		turn[at.point] = seen[at.kind]
		seen[at.kind]++
	}
	slices.SortStableFunc(reads, func(a, b spot) int { return turn[a.point] - turn[b.point] })
	for i, at := range reads[:min(len(reads), readsPerOperation)] {
		if i%4 == 3 {
			add(at, kills)
		} else {
			add(at, faults)
		}
	}
	return trials
}

// sorted takes the order of one run's goroutines out of the draw.
func sorted(spots []spot) []spot {
	return slices.SortedFunc(slices.Values(spots), func(a, b spot) int { return cmp.Compare(a.String(), b.String()) })
}

func shuffled[T any](items []T, random *rand.Rand) []T {
	items = slices.Clone(items)
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}
