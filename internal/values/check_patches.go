package values

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/talosve/talosve/internal/factory"
	"github.com/talosve/talosve/internal/machineconfig"
	"github.com/talosve/talosve/internal/redact"
	"github.com/talosve/talosve/internal/values/diag"
	"github.com/talosve/talosve/internal/values/tree"
)

// checkPatches renders the Talos configs and has Talos's validator judge them.
func (m *model) checkPatches() {
	m.checkSchematics()
	// After another mistake, a config that is invalid without any patch is no news.
	wasSound := !m.Failed()
	masker := redact.NewMasker()
	masker.Add(m.documents.secrets...)
	for _, failure := range machineconfig.Check(&m.cluster) {
		cause := masker.String(failure.Err.Error())
		source, isPatch := m.documents.sources[failure.Source]
		cause = source.withOwnLines(cause)
		patch := "this patch"
		if source.isFile {
			patch = "the patch " + failure.Source
		}
		switch {
		case isPatch && source.hasPlaceholders:
			m.Warnf(source.at, "with placeholders for its secrets, %s fails on %s: %s", patch, failure.Node, cause)
		case isPatch:
			m.Errorf(source.at, "%s fails on %s: %s", patch, failure.Node, cause)
		case wasSound:
			m.reportUnpatched(failure.Node, cause)
		}
	}
}

var lineNumber = regexp.MustCompile(`\bline \d+`)

// withOwnLines turns Talos's line numbers into the user's. Talos counts them in
// the canonical form, which has its keys sorted and no comments.
func (s patchSource) withOwnLines(cause string) string {
	return lineNumber.ReplaceAllStringFunc(cause, func(match string) string {
		line, _ := strconv.Atoi(strings.TrimPrefix(match, "line "))
		canonical, _ := tree.Parse(s.content, &diag.Place{}, &diag.Report{})
		if at := placeOfLine(&tree.Node{Items: canonical}, &tree.Node{Items: s.parts}, line); at != nil {
			return at.Cite()
		}
		return match
	})
}

// placeOfLine is where the innermost value on a line of canonical was written.
func placeOfLine(canonical, written *tree.Node, line int) *diag.Place {
	if written == nil {
		return nil
	}
	for i := range min(len(canonical.Items), len(written.Items)) {
		if at := placeOfLine(canonical.Items[i], written.Items[i], line); at != nil {
			return at
		}
	}
	for key, field := range canonical.Fields {
		if at := placeOfLine(field, written.Fields[key], line); at != nil {
			return at
		}
	}
	if canonical.At != nil && canonical.At.Line == line {
		return written.At
	}
	return nil
}

func (m *model) checkSchematics() {
	checked := map[*diag.Place]bool{}
	for _, n := range m.nodes {
		if at := n.machine.Image.Schematic.At; n.Image.Schematic != "" && !checked[at] {
			checked[at] = true
			if _, err := factory.NewSchematic(*n.Node); err != nil {
				m.Errorf(at, "%s: %v", relativeTo(at, n.machine.Image.Schematic.V), err)
			}
		}
	}
}

// reportUnpatched is for a config that Talos refuses through no patch's fault.
func (m *model) reportUnpatched(name, cause string) {
	at := m.file.Cluster.At()
	for _, n := range m.nodes {
		if n.Name != name {
			continue
		}
		// A patch may choose the disk instead, so only the validator can tell.
		if at = n.at; n.Existing != nil && n.Existing.InstallDisk == "" && strings.Contains(cause, "install disk") {
			cause += "; set install_disk, such as /dev/sda"
		}
	}
	m.Errorf(at, "Talos would refuse the config of %s: %s", name, cause)
}
