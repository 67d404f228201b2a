package progress

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/stretchr/testify/assert"
)

func terminal(columns, rows int) Options {
	return Options{Size: func() (int, int) { return columns, rows }}
}

func TestPlainLinesSayEachChangeOnce(t *testing.T) {
	var out strings.Builder
	display := New(&out, Options{})
	display.Update("cp-1", "booting", Working)
	display.Update("cp-1", "booting", Working)
	display.Update("cp-1", "no\nanswer\x1b", Failed)
	display.Finish()
	assert.Regexp(t, `^\[ +\ds\] cp-1: booting\n\[ +\ds\] cp-1: no answer\n$`, out.String())
}

func TestFrameFitsTheTerminalAndShowsFailures(t *testing.T) {
	for _, size := range [][2]int{{80, 24}, {20, 5}, {200, 60}} {
		for _, nodes := range []int{5, 100} {
			display := New(io.Discard, terminal(size[0], size[1]))
			for i := range nodes {
				display.Update(fmt.Sprintf("a-rather-long-cluster-name-workers-%d", i), strings.Repeat("等待 ", 50), State(i%2))
			}
			display.Update("z", "broke", Failed)
			display.mu.Lock()
			frame := display.frame(time.Now())
			display.mu.Unlock()
			display.Finish()

			assert.Less(t, len(frame), size[1])
			for _, line := range frame {
				assert.Less(t, runewidth.StringWidth(line), size[0], line)
			}
			assert.Contains(t, strings.Join(frame, "\n"), "✗ z")
		}
	}
}

func TestOtherOutputErasesTheFrameFirst(t *testing.T) {
	var out strings.Builder
	display := New(&out, terminal(80, 24))
	display.Update("cp-1", "ready", Done)
	display.tick()
	fmt.Fprintln(display.Above(&out), "warning")
	display.Finish()
	assert.Regexp(t, `\x1b\[2A\r\x1b\[Jwarning\n✓ cp-1  ready`, out.String())
	assert.NotContains(t, out.String(), "\x1b[32m", "colour was not asked for")
}

func TestTheLastFrameShowsNothingAsWorking(t *testing.T) {
	var out strings.Builder
	display := New(&out, terminal(80, 24))
	display.Update("cp-1", "booting", Working)
	display.Finish()
	assert.Regexp(t, `- cp-1  booting.*\n  0 done, 1 unfinished`, out.String())
}

func TestCompareNames(t *testing.T) {
	assert.Equal(t, []string{"cp-1", "w-2", "w-10"}, slices.SortedFunc(slices.Values([]string{"w-10", "cp-1", "w-2"}), CompareNames))
}
