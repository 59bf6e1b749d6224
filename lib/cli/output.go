package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/fatih/color"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"

	"example.com/registry/lib/overview"
)

// format is the value of --output. The empty one is for people.
type format string

func (f *format) String() string { return string(*f) }

func (f *format) Type() string { return "string" }

func (f *format) Set(typed string) error {
	switch name := strings.ToLower(strings.TrimSpace(typed)); name {
	case "", "json", "yaml":
		*f = format(name)
		return nil
	}
	return errors.New("use json or yaml")
}

func (f *format) addTo(command *cobra.Command) {
	command.Flags().VarP(f, "output", "o", "Output format: json or yaml")
	completeFlag(command, "output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

// render returns a result in a format, or as draw lays it out for people.
func render[T any](s *session, f format, result T, draw func(*page, T)) ([]byte, error) {
	switch f {
	case "json":
		encoded, err := json.MarshalIndent(result, "", "    ")
		return append(encoded, '\n'), err
	case "yaml":
		return yaml.Marshal(result)
	}
	p := &page{coloured: printers.AllowsColorOutput(s.Out)}
	draw(p, result)
	return p.text.Bytes(), nil
}

func show[T any](s *session, f format, result T, draw func(*page, T)) error {
	text, err := render(s, f, result, draw)
	if err == nil {
		_, err = s.Out.Write(text)
	}
	return err
}

// page is text for people. Much of it comes from objects that any node may write, so none can steer the terminal.
type page struct {
	text     bytes.Buffer
	coloured bool
}

func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func (p *page) line(format string, args ...any) {
	p.text.WriteString(plain(fmt.Sprintf(format, args...)) + "\n")
}

// labelled writes a line that starts with a coloured word.
func (p *page) labelled(shade color.Attribute, label, text string) {
	pen := color.New(shade, color.Bold)
	if pen.DisableColor(); p.coloured {
		pen.EnableColor()
	}
	p.text.WriteString(pen.Sprint(plain(label)) + " " + plain(text) + "\n")
}

func (p *page) table(rows [][]string) {
	// Writes to memory do not fail.
	columns := tabwriter.NewWriter(&p.text, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = plain(cell)
		}
		_, _ = io.WriteString(columns, strings.TrimRight(strings.Join(cells, "\t"), "\t")+"\n")
	}
	_ = columns.Flush()
}

func (p *page) findings(findings []overview.Finding) {
	shades := map[overview.Severity]color.Attribute{overview.Problem: color.FgRed, overview.Progress: color.FgYellow, overview.Notice: color.FgCyan}
	for _, finding := range findings {
		p.labelled(shades[finding.Severity], string(finding.Severity)+":", finding.String())
		if finding.Advice != "" {
			p.line("  %s", finding.Advice)
		}
	}
}

// repositoryName shows the primary's own path, whose relative name is empty.
func repositoryName(relative string) string {
	if relative == "" {
		return "(root)"
	}
	return relative
}

// progress draws a bar of bytes on a terminal, and elsewhere only says what starts.
func (s *session) progress(what string, total int64) (advance func(bytes int64), done func()) {
	if !printers.IsTerminal(s.ErrOut) || os.Getenv("TERM") == "dumb" {
		s.say(what + " " + overview.Bytes(total))
		return func(int64) {}, func() {}
	}
	bar := progressbar.NewOptions64(max(total, 1),
		progressbar.OptionSetWriter(s.ErrOut), progressbar.OptionSetDescription(what),
		progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionFullWidth(), progressbar.OptionClearOnFinish())
	// A bar that cannot be drawn is no reason to stop.
	return func(bytes int64) { _ = bar.Add64(bytes) }, func() { _ = bar.Finish() }
}
