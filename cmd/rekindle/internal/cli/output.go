package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
)

// format is the value of -o. As a flag it is checked before the command has changed anything.
type format struct {
	chosen  string
	choices []string
}

func addOutputFlag(cmd *cobra.Command, more ...string) {
	f := &format{chosen: "table", choices: append([]string{"table", "json"}, more...)}
	cmd.Flags().VarP(f, "output", "o", "output format: "+strings.Join(f.choices, " or "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(f.choices, cobra.ShellCompDirectiveNoFileComp))
}

func (f *format) String() string { return f.chosen }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	f.chosen = value
	if !slices.Contains(f.choices, value) {
		return errors.New("use " + strings.Join(f.choices, " or "))
	}
	return nil
}

// write prints data as JSON if -o asks for that, or else has forPeople print it with tabs between the columns.
func write[T any](cmd *cobra.Command, data T, forPeople func(io.Writer, T)) error {
	if cmd.Flag("output").Value.String() == "json" {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		return encoder.Encode(data)
	}
	return writeTable(cmd.OutOrStdout(), data, forPeople)
}

func writeTable[T any](w io.Writer, data T, forPeople func(io.Writer, T)) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	forPeople(table, data)
	return table.Flush()
}

// row prints a line of a table, whose cells may come from a pod.
func row(w io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = kube.Plain(cell)
	}
	fmt.Fprintln(w, strings.Join(cells, "\t"))
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%d MiB", bytes>>20) }
