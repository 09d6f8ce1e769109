package web

import (
	"html/template"
	"io/fs"
	"math"
	"path"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
)

// templates has each page's template by its name. Each includes the layout and the shared parts.
type templates map[string]*template.Template

// parseTemplates parses the embedded templates. It panics if one is invalid, which every test of the console would show.
func parseTemplates() templates {
	shared := template.Must(template.New("").Funcs(template.FuncMap{
		"size":         units.Size,
		"exactSize":    units.ExactSize,
		"sizeLeft":     func(of, taken int64) string { return units.SizeAtMost(of - taken) },
		"sizeTaken":    units.SizeAtLeast,
		"count":        humanize.Comma,
		"limit":        func(limit *int64) string { return units.Limit(limit, humanize.Comma) },
		"sizeLimit":    func(limit *int64) string { return units.Limit(limit, units.SizeAtMost) },
		"exactLimit":   func(limit *int64) string { return units.Limit(limit, units.ExactSize) },
		"whole":        whole,
		"rate":         rate,
		"ms":           func(ms int64) string { return span(ms, time.Millisecond) },
		"seconds":      func(seconds int64) string { return span(seconds, time.Second) },
		"ttl":          func(ms int64) string { return duration(1000 * math.Ceil(float64(ms)/1000)) },
		"roughMS":      func(ms int64) string { return duration(float64(ms)) },
		"roughSeconds": func(seconds int64) string { return duration(1000 * float64(seconds)) },
		"latency":      duration,
		"duration":     duration,
		"percent":      func(fraction float64) string { return humanize.FtoaWithDigits(100*fraction, 1) + "%" },
		"until":        func(t time.Time) string { return units.Duration(time.Until(t).Round(time.Second)) },
		"reword":       reword,
		"evictions":    evictions,
		"upper":        strings.ToUpper,
		"ago":          ago,
		"gauge":        newGauge,
		"keyOf":        func(tenantPath string, key api.Key) keyLink { return keyLink{tenantPath, key} },
		"join":         func(words []string) string { return strings.Join(words, ", ") },
		"sentence":     sentence,
		"legible":      legible,
		"excerpt":      excerpt,
	}).ParseFS(files, "templates/shared/*.html"))
	names, _ := fs.Glob(files, "templates/*.html") // the pattern is valid
	pages := templates{}
	for _, name := range names {
		pages[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return pages
}

// ago formats a time relative to now. It gives a distant time as a date, since "2 months" could mean 89 days.
func ago(t time.Time) string {
	if time.Since(t).Abs() > 6*24*time.Hour {
		return t.Format("2 Jan 2006")
	}
	return humanize.Time(t)
}

func whole(n float64) int64 { return int64(math.Round(n)) }

func rate(perSecond float64) string {
	if perSecond < 10 {
		return humanize.FtoaWithDigits(perSecond, 1)
	}
	return humanize.Comma(whole(perSecond))
}

// duration rounds some milliseconds for reading.
func duration(ms float64) string {
	if ms >= float64(math.MaxInt64/time.Millisecond) {
		return "centuries"
	}
	return units.Duration(time.Duration(ms * float64(time.Millisecond)))
}

// span formats a duration in a form that the setting's input accepts.
func span(n int64, unit time.Duration) string { return units.ExactDuration(time.Duration(n) * unit) }

// gauge is a bar that shows how much of something is taken.
type gauge struct {
	Label   string
	Percent int64
}

func newGauge(label string, used, of int64) gauge {
	return gauge{label, min(100, whole(100*float64(used)/float64(max(of, 1))))}
}

// keyLink leads to a key's value, if its whole name is known.
type keyLink struct {
	TenantPath string
	api.Key
}

// sentence gives an error's text a capital and a full stop.
func sentence(text string) string {
	first, n := utf8.DecodeRuneInString(text)
	if n == 0 || strings.HasPrefix(text, "tenantd") {
		return text + "."
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[n:], ".") + "."
}

// legible returns text as it is, or quoted with escapes if it has characters that a browser would hide or act on, such as
// a change of direction.
func legible(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }) {
		return text
	}
	return strconv.QuoteToGraphic(text)
}

func excerpt(e api.Excerpt) string {
	text := legible(e.AsKey().Name())
	if e.Cut {
		text += "…"
	}
	return text
}
