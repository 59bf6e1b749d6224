package bench

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// results has every value measured, by figure and contender.
type results map[string]map[string][]float64

func (r results) add(contender string, sample Sample) {
	for figure, value := range sample {
		if r[figure] == nil {
			r[figure] = map[string][]float64{}
		}
		r[figure][contender] = append(r[figure][contender], value)
	}
}

// judge returns a Markdown table with a column for each contender, followed by the verdict on each target.
func (r results) judge(row Row) (report string, misses []string) {
	ours := row.Contenders[0].Name
	report = "| Figure |"
	for _, contender := range row.Contenders {
		report += " " + contender.Name + " |"
	}
	report += "\n|---|" + strings.Repeat("---|", len(row.Contenders)) + "\n"
	for _, figure := range slices.Sorted(maps.Keys(r)) {
		report += "| " + figure + " |"
		for _, contender := range row.Contenders {
			report += " " + r.cell(figure, contender.Name, ours) + " |"
		}
		report += "\n"
	}
	report += "\n"
	for _, target := range row.Targets {
		verdict, met := r.check(target, ours)
		if !met {
			misses = append(misses, verdict)
		}
		report += "- " + verdict + "\n"
	}
	return report, misses
}

func (r results) cell(figure, contender, ours string) string {
	values, own := r[figure][contender], r[figure][ours]
	if len(values) == 0 {
		return ""
	}
	text := rounded(Median(values))
	if least, most := slices.Min(values), slices.Max(values); least != most {
		text += fmt.Sprintf(" (%s to %s)", rounded(least), rounded(most))
	}
	if contender != ours && len(own) > 0 && Median(own) > 0 {
		text += ", " + rounded(Median(values)/Median(own)) + "x"
	}
	return text
}

// rounded keeps three digits, or all that stand before the point.
func rounded(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

func (r results) check(target Target, ours string) (verdict string, met bool) {
	own, theirs := r[target.Figure][ours], r[target.Figure][target.Peer]
	switch {
	case len(own) == 0 || target.Peer != "" && len(theirs) == 0:
		verdict = "not measured"
	case target.Peer == "":
		met, verdict = Median(own) <= target.AtMost, fmt.Sprintf("%.4g, at most %.4g wanted", Median(own), target.AtMost)
	default:
		ratio := Median(theirs) / Median(own)
		met, verdict = ratio >= target.Factor, fmt.Sprintf("%s is %.3gx ours, at least %.3gx wanted", target.Peer, ratio, target.Factor)
	}
	if !met && target.Or != nil {
		other, met := r.check(*target.Or, ours)
		return other + "; instead of: " + verdict, met
	}
	if met {
		return "met: " + target.Figure + ": " + verdict, true
	}
	return "MISSED: " + target.Figure + ": " + verdict, false
}
