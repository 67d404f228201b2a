package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const sampleEvery = 20 * time.Millisecond

// cost is what a process and its children took, from start to exit.
type cost struct {
	wall, cpu time.Duration
	// memory is the sum of each living process's peak resident size, at its
	// highest. It is zero where there is no /proc.
	memory int64
}

func (c cost) megabytes() float64 { return float64(c.memory) / 1e6 }

// command is a program with none of the developer's own credentials, backends
// or proxies.
func command(ctx context.Context, dir string, vars []string, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		return strings.HasSuffix(name, "_PROXY") || slices.ContainsFunc([]string{"PROXMOX_", "PULUMI_", "TALOSVE_"},
			func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}), vars...)
	return cmd
}

// execute runs a command that must succeed, and returns its standard output.
func execute(cmd *exec.Cmd) ([]byte, cost, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	started := time.Now()
	if err := cmd.Start(); err != nil {
		return nil, cost{}, err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()

	var c cost
	for ticks := time.Tick(sampleEvery); ; {
		select {
		case <-ticks:
			c.memory = max(c.memory, peakMemory(strconv.Itoa(cmd.Process.Pid)))
		case err := <-exited:
			if err != nil {
				const shown = 2000
				return nil, c, fmt.Errorf("%s: %w\n%s", cmd, err, stderr.Bytes()[max(stderr.Len()-shown, 0):])
			}
			c.wall, c.cpu = time.Since(started), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
			return stdout.Bytes(), c, nil
		}
	}
}

func peakMemory(pid string) int64 {
	total := procBytes(filepath.Join("/proc", pid, "status"), "VmHWM")
	lists, _ := filepath.Glob(filepath.Join("/proc", pid, "task", "*", "children"))
	for _, list := range lists {
		children, _ := os.ReadFile(list) // a thread may have ended
		for child := range strings.FieldsSeq(string(children)) {
			// Between fork and exec a child still shows its parent's memory.
			if program(child) != program(pid) {
				total += peakMemory(child)
			}
		}
	}
	return total
}

func program(pid string) string {
	path, _ := os.Readlink(filepath.Join("/proc", pid, "exe"))
	return path
}

// medians runs the commands in turn, so that all meet the same noise, and gives
// each one's median cost. A first round, which warms the caches, is not counted.
func medians(rounds int, commands ...func() *exec.Cmd) ([]cost, error) {
	costs := make([][]cost, len(commands))
	for range 1 + rounds {
		for i, cmd := range commands {
			_, c, err := execute(cmd())
			if err != nil {
				return nil, err
			}
			costs[i] = append(costs[i], c)
		}
	}
	result := make([]cost, len(commands))
	for i, all := range costs {
		result[i] = cost{
			wall:   median(all[1:], func(c cost) time.Duration { return c.wall }),
			cpu:    median(all[1:], func(c cost) time.Duration { return c.cpu }),
			memory: median(all[1:], func(c cost) int64 { return c.memory }),
		}
	}
	return result, nil
}

func median[T cmp.Ordered](costs []cost, of func(cost) T) T {
	sorted := slices.SortedFunc(slices.Values(costs), func(a, b cost) int { return cmp.Compare(of(a), of(b)) })
	return of(sorted[len(sorted)/2])
}
