// Package series declares metrics that are read from a list of things at each scrape.
// Prometheus's vectors would keep the series of things that are gone, and have one lock for all.
package series

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

// Table has a row of series for each T.
type Table[T any] struct {
	prefix  string
	labels  []string
	columns []column[T]
}

type column[T any] func(row T, labels []string, out chan<- prometheus.Metric)

// NewTable returns a table with no metrics yet, whose rows are told apart by the labels.
func NewTable[T any](prefix string, labels ...string) *Table[T] {
	return &Table[T]{prefix: prefix, labels: labels}
}

// Gauge adds a gauge.
func (t *Table[T]) Gauge(name, help string, value func(T) float64) {
	t.add(prometheus.GaugeValue, name, help, nil, func(row T, emit Emit) { emit(value(row)) })
}

// Counter adds a counter.
func (t *Table[T]) Counter(name, help string, value func(T) int64) {
	t.add(prometheus.CounterValue, name, help, nil, func(row T, emit Emit) { emit(float64(value(row))) })
}

// Emit gives a series its value, with those of the metric's own labels.
type Emit func(value float64, labels ...string)

// Gauges adds a gauge that has further labels, and any number of series in a row.
func (t *Table[T]) Gauges(name, help string, labels []string, values func(T, Emit)) {
	t.add(prometheus.GaugeValue, name, help, labels, values)
}

// Counters is Gauges for a counter.
func (t *Table[T]) Counters(name, help string, labels []string, values func(T, Emit)) {
	t.add(prometheus.CounterValue, name, help, labels, values)
}

// Distribution is the state of a histogram.
type Distribution struct {
	Count uint64
	Sum   float64
	// AtMost has the count for each upper bound.
	AtMost map[float64]uint64
}

// Histogram adds a histogram.
func (t *Table[T]) Histogram(name, help string, value func(T) Distribution) {
	desc := prometheus.NewDesc(t.prefix+name, help, t.labels, nil)
	t.columns = append(t.columns, func(row T, labels []string, out chan<- prometheus.Metric) {
		d := value(row)
		out <- prometheus.MustNewConstHistogram(desc, d.Count, d.Sum, d.AtMost, labels...)
	})
}

func (t *Table[T]) add(kind prometheus.ValueType, name, help string, own []string, values func(T, Emit)) {
	desc := prometheus.NewDesc(t.prefix+name, help, slices.Concat(t.labels, own), nil)
	t.columns = append(t.columns, func(row T, labels []string, out chan<- prometheus.Metric) {
		values(row, func(value float64, own ...string) {
			out <- prometheus.MustNewConstMetric(desc, kind, value, slices.Concat(labels, own)...)
		})
	})
}

// Collect sends one row's series, given its values of the labels.
func (t *Table[T]) Collect(out chan<- prometheus.Metric, row T, labels ...string) {
	for _, collect := range t.columns {
		collect(row, labels, out)
	}
}

// Truth is 1 or 0.
func Truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
