package releases

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// NightSchedule is when collections start on a cluster without a maintenance window.
const NightSchedule = "17 3 * * *"

// Masters is what matters of the NodeGroup master.
type Masters struct {
	SystemType string
	Windows    []Window
}

// Window is a maintenance window. No days means every day.
type Window struct {
	From string
	Days []string
}

// RunEngine reports whether the masters run DeckhouseEngine, under either of its names.
func (m Masters) RunEngine() bool {
	return m.SystemType == "DeckhouseEngine" || m.SystemType == "Immutable"
}

// Schedule returns the start of the first readable window as cron fields, or NightSchedule.
func (m Masters) Schedule() string {
	for _, window := range m.Windows {
		start, err := time.Parse("15:04", strings.TrimSpace(window.From))
		days := weekdays(window.Days)
		if err == nil && !slices.Contains(days, "-1") {
			return fmt.Sprintf("%d %d * * %s", start.Minute(), start.Hour(), cmp.Or(strings.Join(days, ","), "*"))
		}
	}
	return NightSchedule
}

// weekdays returns cron's numbers for day names, with -1 for an unknown name.
func weekdays(names []string) []string {
	week := []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	var days []string
	for _, name := range names {
		days = append(days, strconv.Itoa(slices.Index(week, strings.ToLower(strings.TrimSpace(name)))))
	}
	slices.Sort(days)
	return slices.Compact(days)
}
